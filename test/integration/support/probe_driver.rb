# frozen_string_literal: true

# Attaches probes in a way that no command offers, through test/attach_probes.c.
module ProbeDriver
  DRIVER = ENV.fetch("MEMATTACH_ATTACH_PROBES", "#{__dir__}/../../../build/test/attach_probes")

  def combine(target, probes, sample_rate: 1)
    before = fingerprint(target)
    output = "#{scratch}/counts.json"
    IO.pipe do |input, ending|
      driver = own(Child.new(DRIVER, target.pid, sample_rate, *probes, in: input, out: output))
      driver.await(/attached/)
      yield
      ending.close
      assert_predicate driver.wait, :success?, driver.errors
    end
    assert_untouched before, target
    JSON.parse(File.read(output))
  end
end
