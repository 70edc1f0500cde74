/* Checks for the targets that render what they have read. */
#pragma once

#include "memattach/report/width.h"

#include <stdlib.h>
#include <string.h>

/* No name has ended the page's data early, or begun a comment in it. */
static inline void check_page(const char *page)
{
    const char *data = strstr(page, "id=\"report\">");
    if (!data ||
        strncmp(strchr(data, '<'), "</script>\n</body>", strlen("</script>\n</body>")) != 0)
        abort();
}

static inline void check_lines(char *text)
{
    for (char *line; (line = strsep(&text, "\n"));)
        if (text_width(line) > PAGE_WIDTH || strchr(line, '\033'))
            abort();
}
