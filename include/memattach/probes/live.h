/* The tally of the objects probe, for code that looks at single objects and blocks. */
#pragma once

#include "memattach/session/attachment.h"

/* Needs the attachment's lock for as long as the tally is used. It reads all events first. */
MUST_CHECK struct error *objects_current_tally(struct attachment *attachment,
                                               const struct tally **tally);
