#include "frames.h"
#include "memattach/base/scope.h"
#include "memattach/model/source.h"
#include "memattach/protocol/objects.h"

#include <string.h>

#define NO_FRAME UINT32_MAX

struct frame_memo {
    bool is_known, in_application;
    uint32_t list; /* of this frame alone, plus 1; 0 until that is made */
};

void frame_maker_deinit(struct frame_maker *maker)
{
    free(maker->memos);
    intern_deinit(&maker->located);
    vec_deinit(&maker->list);
}

static const struct frame_key *key_of(const struct tally *tally, uint32_t frame)
{
    return frame_key_of(&tally->tables, frame);
}

static bool starts_with(const struct tally *tally, uint32_t text, const char *start)
{
    return !strncmp(text_of(&tally->tables, text), start, strlen(start));
}

/* From 4.0, Ruby shows its own built-in Ruby code as it shows C methods. */
static bool is_built_in(const struct tally *tally, uint32_t frame)
{
    return tally->layout.hides_builtins &&
           starts_with(tally, key_of(tally, frame)->file, BUILT_IN_FILE_PREFIX);
}

/* From 3.4, a rescue or ensure clause only gives its line to the frame that it belongs to. */
static bool is_clause(const struct tally *tally, uint32_t frame)
{
    uint32_t label = key_of(tally, frame)->label;
    return tally->layout.hides_rescue_frames &&
           (starts_with(tally, label, "rescue in ") || starts_with(tally, label, "ensure in "));
}

/* Under YJIT, 3.4 swaps these C methods for Ruby code, and hides the swap. */
static bool stands_in_for_c(const struct tally *tally, uint32_t frame)
{
    const struct frame_key *key = key_of(tally, frame);
    const char *label = text_of(&tally->tables, key->label);
    return tally->layout.hides_jit_builtins &&
           ((starts_with(tally, key->file, "<internal:array>") &&
             (!strcmp(label, "each") || !strcmp(label, "map") || !strcmp(label, "select"))) ||
            (starts_with(tally, key->file, "<internal:numeric>") && !strcmp(label, "downto")));
}

static bool is_shown_as_c(const struct tally *tally, uint32_t frame)
{
    return key_of(tally, frame)->flags & RING_IS_C_METHOD || is_built_in(tally, frame) ||
           stands_in_for_c(tally, frame);
}

/* "block (2 levels) in run" becomes "block (2 levels) in Importer#run". */
static struct error *name_method(struct frame_maker *maker, const struct frame_key *key,
                                 struct profile_frame *frame)
{
    const char *owner = text_of(&maker->tally->tables, key->owner), *name = frame->label;
    for (const char *in; (in = strstr(name, " in "));)
        name = in + strlen(" in ");
    frame->method = frame->label;
    bool is_body = name[0] == '<' && name[1] >= 'a' && name[1] <= 'z'; /* <main>, <class:Foo> */
    if (!*owner || *owner == '#' || is_body || !strcmp(name, "singleton class"))
        return NULL;
    AUTO_FREE char *method = NULL;
    if (asprintf(&method, "%.*s%s%c%s", (int)(name - frame->label), frame->label, owner,
                 key->flags & RING_IS_SINGLETON ? '.' : '#', name) < 0) {
        method = NULL;
        return error_no_memory();
    }
    return profile_text(maker->profile, method, &frame->method);
}

static struct error *make_frame(struct frame_maker *maker, uint32_t source, uint32_t location,
                                uint32_t *index)
{
    const struct tally *tally = maker->tally;
    struct profile *profile = maker->profile;
    const struct frame_key *key = key_of(tally, source);
    struct frame_key located = *key;
    located.file = location == NO_FRAME ? NO_FRAME : key_of(tally, location)->file;
    located.line = location == NO_FRAME ? 0 : key_of(tally, location)->line;
    TRY(intern(&maker->located, &located, sizeof(located), index));
    if (*index < profile->frames.count)
        return NULL;

    const char *label = text_of(&tally->tables, key->label);
    struct profile_frame frame = {.line = located.line, .is_c = is_shown_as_c(tally, source)};
    TRY(profile_text(profile,
                     location == NO_FRAME ? PROFILE_NO_FILE : text_of(&tally->tables, located.file),
                     &frame.file));
    TRY(profile_text(profile, *label ? label : "(C method)", &frame.label));
    TRY(name_method(maker, key, &frame));
    return VEC_PUSH(&profile->frames, frame);
}

struct error *make_frames(struct frame_maker *maker, uint32_t list, uint32_t *made)
{
    const struct tally *tally = maker->tally;
    const uint32_t *sources = intern_key(&tally->tables.frame_lists, list);
    size_t count = intern_key_size(&tally->tables.frame_lists, list) / sizeof(*sources),
           first = count;
    TRY(VEC_RESERVE(&maker->list, count));

    /* From the outside in, so that a C method can take its caller's file and line. */
    uint32_t location = NO_FRAME;
    for (size_t i = count; i--;) {
        if (i + 1 < count && is_built_in(tally, sources[i + 1]) && is_shown_as_c(tally, sources[i]))
            continue; /* the inside of a built-in method */
        uint32_t source = sources[i];
        while (i && is_clause(tally, sources[i - 1]))
            i--;
        if (!is_shown_as_c(tally, source))
            location = sources[i];
        TRY(make_frame(maker, source, location, &maker->list.items[--first]));
    }
    return intern(&maker->profile->frame_lists, maker->list.items + first,
                  (count - first) * sizeof(*sources), made);
}

static bool is_in_application(struct frame_maker *maker, uint32_t frame)
{
    const struct tally *tally = maker->tally;
    struct frame_memo *memo = &maker->memos[frame];
    if (!memo->is_known)
        memo->in_application =
            !is_shown_as_c(tally, frame) &&
            source_is_application(text_of(&tally->tables, key_of(tally, frame)->file),
                                  maker->profile->directory);
    memo->is_known = true;
    return memo->in_application;
}

struct error *make_application_frame(struct frame_maker *maker, uint32_t list, uint32_t *made)
{
    const struct tables *tables = &maker->tally->tables;
    const uint32_t *sources = intern_key(&tables->frame_lists, list);
    size_t count = intern_key_size(&tables->frame_lists, list) / sizeof(*sources), at = 0;
    if (!maker->memos)
        TRY(ALLOCATE(maker->memos, tables->frame_keys.entries.count));
    while (at < count && !is_in_application(maker, sources[at]))
        at++;
    uint32_t source = sources[at < count ? at : 0], index = 0;
    struct frame_memo *memo = &maker->memos[source];
    if (!memo->list) {
        TRY(make_frame(maker, source, is_shown_as_c(maker->tally, source) ? NO_FRAME : source,
                       &index));
        TRY(intern(&maker->profile->frame_lists, &index, sizeof(index), made));
        memo->list = *made + 1;
    }
    *made = memo->list - 1;
    return NULL;
}
