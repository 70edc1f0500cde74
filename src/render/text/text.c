/* A document as text. */
#include "memattach/base/text.h"
#include "page.h"

struct writer {
    struct page page;
    bool has_begun, after_paragraph;
};

static bool is_paragraph(const struct block *block)
{
    return block->kind == BLOCK_PARAGRAPH || block->kind == BLOCK_WARNING ||
           block->kind == BLOCK_FOOTNOTE;
}

static bool is_shown(const struct block *block)
{
    return block->media & IN_TEXT && block->kind < BLOCK_FACTS &&
           (block->kind != BLOCK_TABLE || block->table.column_count);
}

static void put_headline(struct page *page, const struct block *block, enum tone tone)
{
    enum style style = tone >= TONE_DOUBTFUL ? STYLE_WARNING : STYLE_HEADING;
    AUTO_FREE char *detail = page_fit(page, block->detail, page->width - text_width(block->text));
    if (detail && *detail)
        page_line(page, style, 0, "%s%s", block->text, detail);
    else
        page_paragraph(page, style, 0, block->text);
}

/* `owner` is the nearest block above that is more than a group. */
static void put_block(struct page *page, const struct block *block, const struct block *owner)
{
    int indent = owner->kind == BLOCK_FINDING || owner->kind == BLOCK_TABLE ? INDENT : 0;
    if (is_paragraph(block)) {
        enum style style = block->kind == BLOCK_WARNING    ? STYLE_WARNING
                           : block->kind == BLOCK_FOOTNOTE ? STYLE_FAINT
                                                           : STYLE_PLAIN;
        page_paragraph(page, style, indent, block->text);
    } else if (block->kind == BLOCK_HEADLINE || block->kind == BLOCK_HEADING) {
        put_headline(page, block, owner->tone);
    } else if (block->kind == BLOCK_TABLE) {
        page_table(page, block);
    } else if (block->kind == BLOCK_FINDING) {
        AUTO_FREE char *title = text_format("%s: %s", block->text, block->detail);
        error_keep_first(&page->error, title ? NULL : error_no_memory());
        page_paragraph(page, STYLE_HEADING, 0, title ? title : "");
    }
    VEC_EACH (child, &block->children)
        if (is_shown(*child))
            put_block(page, *child, block->kind == BLOCK_GROUP ? owner : block);
}

/* A blank line parts the blocks of the top level, except one paragraph from the next. */
static void put_top_level(struct writer *writer, const struct block *parent)
{
    VEC_EACH (child, &parent->children) {
        const struct block *block = *child;
        if (!is_shown(block))
            continue;
        if (block->kind == BLOCK_GROUP || block->kind == BLOCK_TABS) {
            put_top_level(writer, block);
            continue;
        }
        if (writer->has_begun && !(writer->after_paragraph && is_paragraph(block)))
            page_put(&writer->page, STYLE_PLAIN, 0, "", 0);
        put_block(&writer->page, block, parent);
        writer->has_begun = true;
        writer->after_paragraph = is_paragraph(block);
    }
}

struct error *write_text(FILE *file, const struct block *root, bool colour)
{
    struct writer writer = {.page = {.file = file, .width = PAGE_WIDTH, .colour = colour}};
    put_top_level(&writer, root);
    return writer.page.error;
}

struct error *write_text_to_memory(const struct block *root, char **text)
{
    size_t size;
    FILE *file = open_memstream(text, &size);
    if (!file)
        return error_no_memory();
    struct error *error = write_text(file, root, false);
    bool failed = ferror(file);
    if (fclose(file) || failed || !*text)
        error_keep_first(&error, error_no_memory());
    return error;
}
