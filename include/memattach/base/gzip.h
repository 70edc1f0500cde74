#pragma once

#include "memattach/base/error.h"

#include <zlib.h>

/* The error that ended reading of the file; null if there was none. */
MUST_CHECK struct error *gzip_error(gzFile file);
