#pragma once

#include "memattach/os/elf/image.h"

/* Adds the cause and the remedy to an error of ruby_find_sites(). `file` is the image's, or -1. */
MUST_CHECK struct error *ruby_explain_refusal(struct error *symptom, const struct image *image,
                                              int file);
