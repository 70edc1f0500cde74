#pragma once

#include "memattach/analysis/browser.h"

/* Fills `groups` and `chosen`, from the arrays that are by node. */
MUST_CHECK struct error *browser_choose(struct browser *browser);
