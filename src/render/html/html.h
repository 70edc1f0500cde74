/* The data of a page, which the scripts in page/ draw. page/blocks.d.ts has its shapes. Each
 * function gives null without memory. */
#pragma once

#include "../formats.h"
#include "memattach/model/json_stream.h"

/* Text of any encoding, with control characters spelled out, and cut to a sane length. */
json_t *html_name(const char *name);
/* A whole number has no ".0", and what is not finite is null. */
json_t *html_number(double number);
const char *html_unit(enum unit unit);

json_t *html_flame(const struct flame *flame);
/* An amount for each of the graph's measures, appended to a list. */
json_t *html_with_amounts(json_t *list, const struct flame *flame, const double *amounts);
json_t *html_table(const struct block *block);
json_t *html_browser(const struct browser *browser);
