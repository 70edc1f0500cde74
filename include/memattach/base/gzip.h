#pragma once

#include "memattach/base/error.h"

#include <zlib.h>

/* Why reading the file has stopped; null if nothing went wrong. */
MUST_CHECK struct error *gzip_error(gzFile file);
