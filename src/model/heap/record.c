#include "record.h"

static struct error *parse_references(struct scanner *scanner, struct record_lists *lists)
{
    for (bool first = true; scan_next(scanner, "[]", &first);)
        TRY(VEC_PUSH(&lists->references, scan_address(scanner)));
    return NULL;
}

static struct error *parse_labels(struct scanner *scanner, struct record_lists *lists)
{
    for (bool first = true; scan_next(scanner, "{}", &first);) {
        uint64_t address = span_to_address(scan_key(scanner));
        TRY(VEC_PUSH(&lists->labels, (struct labelled){address, scan_string(scanner)}));
    }
    return NULL;
}

static struct tuple parse_tuple(struct scanner *scanner)
{
    struct tuple tuple = {0};
    size_t count = 0;
    for (bool first = true; scan_next(scanner, "[]", &first); count++) {
        if (count == 0)
            tuple.text = scan_string(scanner);
        else if (count == 1)
            tuple.number = scan_count(scanner);
        else if (count == 2)
            tuple.method = scan_string(scanner);
        else
            scan_skip(scanner);
    }
    return tuple;
}

static struct error *parse_frames(struct scanner *scanner, struct record_lists *lists)
{
    for (bool first = true; scan_next(scanner, "[]", &first);)
        TRY(VEC_PUSH(&lists->frames, parse_tuple(scanner)));
    return NULL;
}

/* The value of "memattach" in the first line, or of "memattach_end" in the last. */
static void parse_own(struct scanner *scanner, struct record *record, struct heap_gaps *gaps)
{
    for (bool first = true; scan_next(scanner, "{}", &first);) {
        struct span key = scan_key(scanner);
        if (SPAN_IS(key, "format_version"))
            record->format_version = scan_count(scanner);
        else if (SPAN_IS(key, "objects"))
            record->counts.objects = scan_count(scanner);
        else if (SPAN_IS(key, "roots"))
            record->counts.roots = scan_count(scanner);
        else if (SPAN_IS(key, "slot_bytes"))
            record->counts.slot_bytes = scan_count(scanner);
        else if (SPAN_IS(key, "dropped"))
            gaps->dropped = scan_count(scanner);
        else if (SPAN_IS(key, "sample_rate"))
            gaps->sample_rate = scan_count(scanner);
        else if (SPAN_IS(key, "unsized"))
            gaps->unsized = scan_count(scanner);
        else if (SPAN_IS(key, "unread"))
            gaps->unread = scan_count(scanner);
        else if (SPAN_IS(key, "unlabelled"))
            gaps->unlabelled = scan_count(scanner);
        else
            scan_skip(scanner);
    }
}

static void parse_member(struct scanner *scanner, struct span key, struct record *record,
                         struct heap_gaps *gaps)
{
    if (SPAN_IS(key, "address"))
        record->address = scan_address(scanner);
    else if (SPAN_IS(key, "type"))
        record->type = scan_string(scanner);
    else if (SPAN_IS(key, "class"))
        record->class_address = scan_address(scanner);
    else if (SPAN_IS(key, "memsize"))
        record->bytes = scan_count(scanner);
    else if (SPAN_IS(key, "length") || SPAN_IS(key, "size") || SPAN_IS(key, "bytesize"))
        record->length = scan_count(scanner);
    else if (SPAN_IS(key, "struct") || SPAN_IS(key, "imemo_type"))
        record->detail = scan_string(scanner);
    else if (SPAN_IS(key, "name") || SPAN_IS(key, "root"))
        record->name = scan_string(scanner);
    else if (SPAN_IS(key, "real_class_name"))
        record->real_class_name = scan_string(scanner);
    else if (SPAN_IS(key, "superclass"))
        record->superclass = scan_address(scanner);
    else if (SPAN_IS(key, "file"))
        record->file = scan_string(scanner);
    else if (SPAN_IS(key, "line"))
        record->line = scan_count(scanner);
    else if (SPAN_IS(key, "value") && scan_peek(scanner) == '"')
        record->value = scan_string(scanner);
    else if (SPAN_IS(key, "digest"))
        record->digest = scan_address(scanner);
    else if (SPAN_IS(key, "source"))
        record->source = parse_tuple(scanner);
    else if (SPAN_IS(key, "limit"))
        record->limit = parse_tuple(scanner);
    else if (SPAN_IS(key, "shared"))
        record->shared = scan_flag(scanner);
    else if (SPAN_IS(key, "singleton"))
        record->singleton = scan_flag(scanner);
    else if (SPAN_IS(key, "memattach")) {
        record->is_header = true;
        parse_own(scanner, record, gaps);
    } else if (SPAN_IS(key, "memattach_end")) {
        record->is_trailer = true;
        parse_own(scanner, record, gaps);
    } else
        scan_skip(scanner);
}

struct error *record_parse(struct record *record, struct record_lists *lists,
                           struct heap_gaps *gaps, char *line)
{
    struct scanner scanner = {.at = line};
    *record = (struct record){0};
    lists->references.count = lists->labels.count = lists->frames.count = 0;
    for (bool first = true; scan_next(&scanner, "{}", &first);) {
        struct span key = scan_key(&scanner);
        if (SPAN_IS(key, "references"))
            TRY(parse_references(&scanner, lists));
        else if (SPAN_IS(key, "labels"))
            TRY(parse_labels(&scanner, lists));
        else if (SPAN_IS(key, "stack"))
            TRY(parse_frames(&scanner, lists));
        else
            parse_member(&scanner, key, record, gaps);
    }
    if (scanner.problem && *scanner.at == '\n')
        return error_new("it ends early, so the file is truncated or damaged");
    if (!scanner.problem && scan_peek(&scanner) != '\n')
        scanner.problem = "the line should end";
    if (scanner.problem)
        return error_new("%s at column %td, so the file is damaged or is not a heap snapshot",
                         scanner.problem, scanner.at - line + 1);
    return record->type.size ? NULL
                             : error_new("it has no \"type\", so the file is not a heap snapshot");
}
