/* Finds the instance variable in which a cache keeps its limit. Numbers are the application's data,
 * so only names that can hardly mean anything else count: @max_size does, and @credit_limit does
 * not.
 */
#include "agent.h"

#define LARGEST_LIMIT (UINT64_C(1) << 40)

/* `words` has a space after each. */
static bool is_among(struct text word, const char *words)
{
    for (size_t at = 0; *words; words++) {
        if (*words == ' ' && at == word.size)
            return true;
        at = *words == ' ' ? 0 : at < word.size && word.bytes[at] == *words ? at + 1 : SIZE_MAX;
    }
    return false;
}

/* Whether one of the words, in any case, stands anywhere in the name. */
static bool has_any_of(struct text name, const char *words)
{
    for (; *words; words++) {
        size_t size = 0;
        while (words[size] != ' ')
            size++;
        for (size_t start = 0; start + size <= name.size; start++) {
            size_t same = 0;
            while (same < size && (name.bytes[start + same] | 0x20) == words[same])
                same++;
            if (same == size)
                return true;
        }
        words += size;
    }
    return false;
}

static bool is_named_like_a_cache(uint64_t holder)
{
    bool is_module = type_of(holder) == TYPE_CLASS || type_of(holder) == TYPE_MODULE;
    uint64_t module = is_module ? holder : VM(rb_class_real, word_at(holder + OBJECT_CLASS));
    return module && has_any_of(text_of(VM(rb_class_path_cached, module)),
                                "cache lru memo pool buffer queue ");
}

void note_if_limit(uint64_t holder, struct text name, uint64_t value)
{
    if (state.limit.name || !value || value > LARGEST_LIMIT || !name.size || *name.bytes != '@')
        return;
    bool has_bound = false, has_measure = false;
    for (size_t start = 0, end = 0; end <= name.size; end++) {
        if (end < name.size && name.bytes[end] != '_' && name.bytes[end] != '@')
            continue;
        struct text word = {name.bytes + start, end - start};
        start = end + 1;
        if (is_among(word, "max maximum limit capacity "))
            has_bound = true;
        else if (is_among(word, "size bytes bytesize entries keys cache cached statement "))
            has_measure = true;
        else if (word.size && !is_among(word, "items elements length count "))
            return;
    }
    if (has_bound && (has_measure || is_named_like_a_cache(holder))) {
        state.limit.name = name.bytes;
        state.limit.size = name.size;
        state.limit.value = value;
    }
}

void put_limit(void)
{
    if (state.limit.name)
        put_record(RECORD_LIMIT, 0, &state.limit.value,
                   (struct text){state.limit.name, state.limit.size});
    state.limit.name = NULL;
}
