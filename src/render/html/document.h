/* A page is a list of blocks, which the scripts in page/ draw; page/blocks.d.ts has their shapes.
 * Every word and figure is chosen on this side. */
#pragma once

#include "memattach/base/scope.h"
#include "memattach/model/json_stream.h"
#include "memattach/report/layout.h"

/* Starts zeroed. After a failure the calls below do nothing, and document_write() returns it. */
struct document {
    json_t *blocks;
    struct error *error;
};

void document_deinit(struct document *document);
/* Takes the reference. Null, as jansson gives without memory, fails the document. */
void document_add(struct document *document, json_t *block);
void document_heading(struct document *document, const char *title);
void document_note(struct document *document, const char *format, ...) PRINTF_LIKE(2, 3);
/* `text` is the text report, which the page also offers, and shows where scripts are off. */
MUST_CHECK struct error *document_write(struct document *document, FILE *file, const char *title,
                                        const char *text);

/* Text of any encoding, with control characters spelled out. A name is also cut to a sane length.
 */
json_t *html_text(const char *format, ...) PRINTF_LIKE(1, 2);
json_t *html_name(const char *name);
/* Takes over `name`, which is null without memory. */
json_t *html_owned_name(char *name);
/* A whole number has no ".0", and what is not finite is null. */
json_t *html_number(double number);
/* One of the large figures below a verdict. */
json_t *html_tile(const char *label, bool estimated, struct figure value, json_t *detail);
/* `tone` is "bad", "doubtful", "good" or "plain". It takes the references. */
json_t *html_verdict(const char *tone, json_t *headline, json_t *paragraphs);
