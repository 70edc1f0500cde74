#include "notes.h"
#include "memattach/base/text.h"
#include "memattach/model/source.h"
#include "memattach/report/facts.h"

static const char *short_path(const char *file)
{
    return source_of(file, "").short_path;
}

char *fact_describe_block(const struct block_fact *block)
{
    const char *self = block->self_class;
    uint64_t count = block->fact.count;
    return text_format("%s Proc%s of the block at %s:%u%s%s%s%s%s%s", figure_count(count).text,
                       plural(count), short_path(block->file), block->line,
                       self || *block->locals ? ", which captures " : "", self ? "self (" : "",
                       self ? self : "", self ? ")" : "", self && *block->locals ? " and " : "",
                       block->locals);
}

char *fact_describe_slices(const struct slice_fact *slices)
{
    uint64_t count = slices->fact.count;
    AUTO_FREE char *site =
        slices->file ? text_format(", made at %s:%u,", short_path(slices->file), slices->line)
                     : NULL;
    return text_format("%s slice%s of %s%s keep%s %s of larger %s alive", figure_count(count).text,
                       plural(count), figure_bytes(slices->own_bytes).text, site ? site : "",
                       count == 1 ? "s" : "", figure_bytes(slices->fact.bytes).text,
                       slices->is_text ? "Strings" : "Arrays");
}

char *fact_describe_wait(const struct wait_fact *wait)
{
    const struct heap_frame *frame = wait_application_frame(wait);
    uint64_t count = wait->fact.count;
    AUTO_FREE char *start =
        wait->start_file
            ? text_format(", started at %s:%u", short_path(wait->start_file), wait->start_line)
            : NULL;
    return text_format("%s %s%s in `%s` %s %s:%u%s", figure_count(count).text,
                       wait->is_fiber ? "Fiber" : "Thread", plural(count), wait->frames->method,
                       frame == wait->frames ? "at" : "below", short_path(frame->file),
                       (unsigned)frame->line, start ? start : "");
}

char *fact_describe_limit(const struct limit_fact *limit)
{
    struct figure value = limit->in_bytes ? figure_bytes(limit->value) : figure_count(limit->value);
    return text_format("limited by %s to %s%s%s", limit->name, value.text,
                       limit->in_bytes ? "" : " entries", limit->fact.count > 1 ? " in all" : "");
}

static void note(struct holder_notes *notes, char *text)
{
    notes->items[notes->count++] = block_take_text(notes->table, text);
}

void note_facts(struct holder_notes *notes, struct holder_facts facts)
{
    if (facts.wait)
        note(notes, fact_describe_wait(facts.wait));
    if (facts.block)
        note(notes, fact_describe_block(facts.block));
    if (facts.slices)
        note(notes, fact_describe_slices(facts.slices));
    if (facts.limit)
        note(notes, fact_describe_limit(facts.limit));
}

void note_sharers(struct holder_notes *notes, const struct paths *paths,
                  const struct sharers *sharers)
{
    VEC_EACH (sharer, sharers) {
        AUTO_FREE char *name = paths_describe_edge(paths, sharer->path, sharer->label);
        note(notes, name ? text_format("also held by %s", name) : NULL);
    }
}

void cell_path_with_notes(const struct holder_notes *notes, const char *title, char *path)
{
    struct block *table = notes->table;
    const char *all = "";
    VEC_EACH (text, notes)
        all = block_text(table, "%s%s%s", all, *all ? "; " : "", *text);
    cell_text(table, "", COLUMN_NOTE, "%s", all);
    column_only_in(table, IN_HTML);
    cell_text(table, title, COLUMN_PATH, "%s", block_take_text(table, path));
    VEC_EACH (text, notes)
        row_note(table, "  %s", *text);
}
