#include "memattach/base/scope.h"
#include "memattach/snapshot/writer.h"

#include <jansson.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static const struct ruby_layout layout = {.promoted_flags = 0x60, .undefined = 0x34};
static struct heap_batch batch;

static void add(enum heap_record_kind kind, unsigned detail, const void *bytes, size_t size)
{
    struct heap_record record = {(uint16_t)kind, (uint16_t)detail, (uint32_t)size};
    memcpy(&batch.words[batch.used++], &record, sizeof(record));
    memcpy(&batch.words[batch.used], bytes, size);
    batch.used += (uint32_t)((size + 7) / 8);
}

static void add_label(enum heap_label kind, uint64_t address, const char *name)
{
    uint64_t words[4] = {address};
    strcpy((char *)&words[1], name); // NOLINT(clang-analyzer-security.insecureAPI.strcpy)
    add(RECORD_LABEL, kind, words, sizeof(address) + strlen(name));
}

static void start_with_a_hash(void)
{
    struct heap_object hash = {0x1000, TYPE_HASH, 0x2000, 168, 2, 0};
    batch.used = 0;
    add(RECORD_OBJECT, 0, &hash, sizeof(hash));
    add(RECORD_REFERENCES, 0, (uint64_t[]){0xa0, 0xb0}, 16);
    add(RECORD_REFERENCES, 0, (uint64_t[]){0xa0}, 8);
    add_label(LABEL_KEY, 0xb0, "b\"");
    add_label(LABEL_VARIABLE, 0xa0, "@first");
    add_label(LABEL_KEY, 0xa0, "second");
}

/* The text, or null if the batch is refused. */
static char *written(void)
{
    char *text = NULL;
    size_t size;
    struct dump_writer writer = {.file = open_memstream(&text, &size), .layout = &layout};
    struct error *error = dump_batch(&writer, &batch);
    if (!error)
        error = dump_end(&writer, &batch);
    assert_int_equal(fclose(writer.file), 0);
    dump_deinit(&writer);
    if (!error)
        return text;
    assert_non_null(strstr(error->message, "malformed"));
    error_destroy(error);
    free(text);
    return NULL;
}

static void references_are_joined_and_the_first_label_wins(void **state)
{
    start_with_a_hash();
    AUTO_FREE char *text = written();
    *strchr(text, '\n') = '\0';
    assert_string_equal(text, "{\"address\":\"0x1000\", \"type\":\"HASH\", \"class\":\"0x2000\", "
                              "\"size\":2, \"references\":[\"0xa0\", \"0xb0\", \"0xa0\"], "
                              "\"labels\":{\"0xa0\":\"@first\", \"0xb0\":\"[:b\\\"]\"}, "
                              "\"memsize\":168, \"flags\":{}}");
}

static void contents_that_were_not_asked_for_are_refused(void **state)
{
    batch.used = 0;
    add(RECORD_OBJECT, 0, &(struct heap_object){0x1000, TYPE_STRING}, sizeof(struct heap_object));
    add(RECORD_TEXT, TEXT_VALUE, "secret", strlen("secret"));
    assert_null(written());
}

static void any_damage_is_refused_or_gives_json(void **state)
{
    unsigned seed = 1, refused = 0;
    for (int round = 0; round < 20000; round++) {
        start_with_a_hash();
        for (int changes = 1 + round % 3; changes--;)
            ((uint8_t *)batch.words)[(unsigned)rand_r(&seed) % (batch.used * 8)] =
                (uint8_t)(rand_r(&seed) % (round % 2 ? 256 : 9));
        AUTO_FREE char *text = written();
        refused += !text;
        for (char *rest = text; rest && *rest;) {
            json_auto_t *line = json_loads(strsep(&rest, "\n"),
                                           JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL);
            assert_non_null(line);
        }
    }
    assert_in_range(refused, 1000, 19000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(references_are_joined_and_the_first_label_wins),
        cmocka_unit_test(contents_that_were_not_asked_for_are_refused),
        cmocka_unit_test(any_damage_is_refused_or_gives_json),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
