/* A document as one HTML file that needs no network. */
#include "html.h"
#include "memattach/report/width.h"

#include <math.h>
#include <string.h>

#define LONGEST_NAME 400
#define LARGEST_WHOLE 9e15

/* The styles and scripts, as page/bundle.cmake has joined them. */
extern const char html_shell[];

static const char *const tones[] = {
    [TONE_PLAIN] = "plain", [TONE_GOOD] = "good", [TONE_DOUBTFUL] = "doubtful", [TONE_BAD] = "bad"};

json_t *html_name(const char *name)
{
    AUTO_FREE char *fitted = text_fit(name, LONGEST_NAME);
    return json_string(fitted);
}

json_t *html_number(double number)
{
    if (!isfinite(number))
        return json_null();
    return number == floor(number) && fabs(number) < LARGEST_WHOLE
               ? json_integer((json_int_t)number)
               : json_real(number);
}

const char *html_unit(enum unit unit)
{
    static const char *const names[] = {[UNIT_COUNT] = "count",
                                        [UNIT_BYTES] = "bytes",
                                        [UNIT_COUNT_CHANGE] = "count change",
                                        [UNIT_BYTES_CHANGE] = "bytes change",
                                        [UNIT_SHARE] = "share",
                                        [UNIT_SECONDS] = "seconds"};
    return names[unit];
}

static json_t *json_line(const struct block *line)
{
    json_t *points =
        JSON_LIST(point, &line->points,
                  json_pack("[oo]", html_number(point->seconds), html_number(point->amount)));
    return json_pack("{ssso}", "name", line->text, "points", points);
}

static json_t *json_block(const struct block *block);

/* Appends the children that HTML shows, and those of groups, if their kind is in `kinds`. */
static json_t *with_children(json_t *list, const struct block *parent, unsigned kinds)
{
    VEC_EACH (child, &parent->children) {
        const struct block *block = *child;
        if (!(block->media & IN_HTML) || (block->kind == BLOCK_TABLE && !block->table.column_count))
            continue;
        if (block->kind == BLOCK_GROUP)
            list = with_children(list, block, kinds);
        else if (kinds & 1U << block->kind)
            list = json_appended(list, json_block(block));
    }
    return list;
}

#define CHILDREN(block) with_children(json_array(), block, ~0U)
#define CHILDREN_OF_KIND(block, kind) with_children(json_array(), block, 1U << (kind))

static json_t *json_block(const struct block *block)
{
    const struct cell *amount = &block->amount;
    switch (block->kind) {
    case BLOCK_SUMMARY:
        return json_pack("{ssssso}", "type", "summary", "tone", tones[block->tone], "lines",
                         CHILDREN(block));
    case BLOCK_HEADLINE:
    case BLOCK_HEADING:
        return json_pack("{ssss+}", "type", "heading", "text", block->text, block->detail);
    case BLOCK_FINDING:
        return json_pack("{sssssssososososo}", "type", "finding", "tone", tones[block->tone],
                         "status", block->text, "title", html_name(block->detail), "facts",
                         CHILDREN_OF_KIND(block, BLOCK_PARAGRAPH), "tables",
                         CHILDREN_OF_KIND(block, BLOCK_TABLE), "stack",
                         CHILDREN_OF_KIND(block, BLOCK_FRAME), "charts",
                         CHILDREN_OF_KIND(block, BLOCK_CHART));
    case BLOCK_TABLE:
        return html_table(block);
    case BLOCK_TABS:
        return json_pack("{ssso}", "type", "tables", "tables", CHILDREN(block));
    case BLOCK_FACTS:
        return json_pack("{ssso}", "type", "tiles", "tiles", CHILDREN(block));
    case BLOCK_FACT:
        return json_pack("{ssssss}", "label", block->text, "value",
                         figure_amount(amount->unit, amount->number, amount->estimated).text,
                         "detail", block->detail);
    case BLOCK_FRAME:
        return json_pack("{sososb}", "method", html_name(block->text), "place",
                         html_name(block->detail), "own", block->is_prominent);
    case BLOCK_CHARTS:
        return json_pack("{ssso}", "type", "charts", "charts", CHILDREN(block));
    case BLOCK_CHART:
        return json_pack("{sssssbso}", "title", block->text, "unit", html_unit(amount->unit),
                         "estimated", amount->estimated, "lines", CHILDREN(block));
    case BLOCK_LINE:
        return json_line(block);
    case BLOCK_FLAME:
        return html_flame(&block->flame);
    case BLOCK_BROWSER:
        return html_browser(&block->browser);
    default:
        return json_pack("{ssss}", "type", block->kind == BLOCK_WARNING ? "warning" : "note",
                         "text", block->text);
    }
}

static void put_escaped(FILE *file, const char *text)
{
    for (; *text; text++)
        if (strchr("<>&", *text))
            (void)fprintf(file, "&#%d;", *text);
        else
            (void)fputc(*text, file);
}

/* Only "</script" and "<!--" mean anything inside a script element, and JSON has a "<" only in its
 * strings. */
static int put_json(const char *bytes, size_t size, void *file)
{
    for (const char *less; (less = memchr(bytes, '<', size)); bytes = less + 1) {
        (void)fwrite(bytes, 1, (size_t)(less - bytes), file);
        (void)fputs("\\u003c", file);
        size -= (size_t)(less - bytes) + 1;
    }
    (void)fwrite(bytes, 1, size, file);
    return 0;
}

/* The page also offers the document as text, and shows that where scripts are off. */
struct error *write_html(FILE *file, const struct block *root)
{
    AUTO_FREE char *text = NULL;
    TRY(write_text_to_memory(root, &text));
    json_auto_t *report = json_pack("{sossso}", "title", html_name(root->text), "version",
                                    MEMATTACH_VERSION, "blocks", CHILDREN(root));
    if (!report)
        return error_no_memory();
    (void)fputs(html_shell, file);
    (void)fputs("<details id=\"text\" open><summary>The same as text</summary><pre>", file);
    put_escaped(file, text);
    (void)fputs("</pre></details>\n<script type=\"application/json\" id=\"report\">", file);
    if (json_dump_callback(report, put_json, file,
                           JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12)))
        return error_no_memory();
    (void)fputs("</script>\n</body>\n</html>\n", file);
    return NULL;
}
