// Figures, as the text report writes them.

/** @param {number} count */
function formatCount(count) {
  return count >= 1e12 ? count.toExponential(3) : Math.round(count).toLocaleString("en-US");
}

/** @param {number} bytes */
function formatBytes(bytes) {
  const units = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  if (bytes < 1000) return `${Math.round(bytes)} B`;
  let amount = bytes / 1024;
  for (; amount >= 999.95 && units.length > 1; units.shift()) amount /= 1024;
  return `${amount.toFixed(1)} ${units[0]}`;
}

/** @param {number} share */
function formatShare(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  return share < 1 ? `${Math.min(share * 100, 99.9).toFixed(1)}%` : "100%";
}

/** @param {number} seconds */
function formatSeconds(seconds) {
  if (seconds < 120) return `${Number(seconds.toFixed(2))} s`;
  const whole = Math.round(seconds);
  /** @param {number} part */
  const padded = (part) => String(Math.floor(part) % 60).padStart(2, "0");
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${padded(whole)}s`;
  return `${Math.floor(whole / 3600)}h ${padded(whole / 60)}m`;
}

/**
 * @param {number} amount
 * @param {Unit} unit
 * @param {boolean} estimated
 */
function formatAmount(amount, unit, estimated = false) {
  if (unit === "share") return formatShare(amount);
  if (unit === "seconds") return formatSeconds(amount);
  const sign = amount < 0 ? "-" : amount > 0 && unit.endsWith("change") ? "+" : "";
  const format = unit.startsWith("bytes") ? formatBytes : formatCount;
  return `${estimated && amount ? "~" : ""}${sign}${format(Math.abs(amount))}`;
}
