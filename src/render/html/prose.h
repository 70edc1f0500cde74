/* A page takes its summary and its caveats from the text report, so that it can lack none. */
#pragma once

#include "document.h"

#define TEXT_MOST_ROWS 200
#define TEXT_ROWS 20 /* where no --top applies */

/* Catches what is written to `file`. Starts zeroed. */
struct capture {
    FILE *file;
    char *text;
    size_t size;
};

MUST_CHECK struct error *capture_begin(struct capture *capture);
/* Takes the writer's result. `text` is complete once this succeeds. */
MUST_CHECK struct error *capture_end(struct capture *capture, struct error *written);
void capture_deinit(struct capture *capture);

/* The paragraphs of a text report up to its first blank line, each on one line again. */
json_t *prose_opening(const char *text);
/* The same for those after its last blank line. */
json_t *prose_closing(const char *text);
