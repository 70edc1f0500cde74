#include "memattach/analysis/dominators.h"
#include "memattach/analysis/inventory.h"
#include "memattach/analysis/why.h"
#include "memattach/base/scope.h"
#include "memattach/model/heap_reader.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define ROOT "{\"type\":\"ROOT\", \"root\":\"vm\", \"references\":[\"0x40\"]}\n"
#define OBJECT "{\"address\":\"0x40\", \"type\":\"OBJECT\", \"memsize\":40}\n"
#define HEADER "{\"type\":\"ROOT\", \"memattach\":{}}\n"
#define TRAILER(counts) "{\"type\":\"ROOT\", \"memattach_end\":{" counts "}}\n"

static struct error *read_text(struct heap *heap, const char *text, size_t piece)
{
    AUTO(heap_reader_release) struct heap_reader *reader = NULL;
    TRY(heap_reader_create(&reader, heap, true));
    for (size_t size = strlen(text), at = 0; at < size; at += MIN(piece, size - at))
        TRY(heap_reader_feed(reader, text + at, MIN(piece, size - at)));
    return heap_reader_finish(reader);
}

static void pieces_of_any_size_read_alike(void **state)
{
    const char *text = "\xef\xbb\xbf\r\n" ROOT " \r\n{ \"type\" : \"STRING\", \"address\":\"0x40\","
                       "\"x\":[{\"y\":-1.5e3},null,true], \"bytesize\":7,"
                       "\"value\":\"a\\\"\\u00e9\\ud83d\\ude00\\q\x01\xff\"}\r";
    for (size_t piece = 1; piece < 200; piece += 7) {
        AUTO(heap_deinit) struct heap heap = {0};
        assert_null(read_text(&heap, text, piece));
        assert_int_equal(heap.nodes.items[1].length, 7);
        assert_string_equal(heap_value_of(&heap, 1), "a\"\xc3\xa9\xf0\x9f\x98\x80\\q\x01\\xFF");
    }
}

static void errors_name_the_line(void **state)
{
    static const char *const cases[][2] = {
        {ROOT "\n{\"address\":\"0x40\", \"type\":\"OBJ", "line 3: it ends early"},
        {ROOT "{\"address\":\"0x40\" \"type\":\"OBJECT\"}\n", "line 2: a comma is expected"},
        {ROOT "{\"type\":\"OBJECT\"}\n", "line 2: it has no valid \"address\""},
        {ROOT "{\"address\":\"0x40\"}\n", "line 2: it has no \"type\""},
        {ROOT "{\"type\":\"ROOT\"}{}\n", "line 2: the line should end"},
        {ROOT "{\"type\":\"ROOT\", \"references\":7}\n", "line 2: an array is expected"},
        {ROOT "{\"a\":[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[1", "line 2: it is nested too"},
        {ROOT OBJECT "\n" OBJECT, "line 4: the object at 0x40 is on line 2"},
        {ROOT "{\"address\":\"0x40\", \"type\":\"A\", \"memsize\":99999999999999999999999}",
         "line 2: its \"memsize\""},
        {"{\"type\":\"ROOT\", \"memattach\":{}}\n" ROOT OBJECT, "line 3 is the last"},
        {"{\"type\":\"ROOT\", \"memattach\":{\"format_version\":2}}\n", "later memattach"},
        {HEADER ROOT OBJECT TRAILER("\"objects\":2"), "1 objects, but its last line counts 2"},
        {HEADER ROOT OBJECT TRAILER("\"objects\":1, \"roots\":2"), "lines are missing"},
        {HEADER ROOT ROOT OBJECT TRAILER("\"objects\":1, \"roots\":1"), "lines were added"},
        {ROOT OBJECT TRAILER("\"objects\":1"), "but not its first"},
        {OBJECT, "is a ROOT"},
        {"\n", "empty"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(heap_deinit) struct heap heap = {0};
        struct error *error = read_text(&heap, cases[i][0], SIZE_MAX);
        if (!error || !strstr(error->message, cases[i][1]))
            fail_msg("'%s' for '%s'", error ? error->message : "", cases[i][1]);
        error_destroy(error);
    }
}

/* Node i is at 0x40 * i, and node 0 is the roots. */
static void read_graph(struct heap *heap, unsigned count, unsigned degree,
                       unsigned (*target)(unsigned from, unsigned count))
{
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    for (unsigned i = 0; i < count; i++) {
        (void)fprintf(file,
                      "{\"type\":\"%s\", \"address\":\"%#x\", \"memsize\":%d, \"references\":[",
                      i ? "OBJECT" : "ROOT", 0x40 * i, i ? 40 : 0);
        for (unsigned j = 0; j < degree; j++)
            (void)fprintf(file, "%s\"%#x\"", j ? "," : "", 0x40 * target(i, count));
        (void)fputs("]}\n", file);
    }
    (void)fclose(file);
    assert_null(read_text(heap, text, SIZE_MAX));
}

static unsigned any_node(unsigned from, unsigned count)
{
    return (random() % 2 ? from + (unsigned)random() % 4 : (unsigned)random()) % count;
}

static void reach(const struct heap *heap, uint32_t node, uint32_t without, bool *seen)
{
    if (node == without || seen[node])
        return;
    seen[node] = true;
    HEAP_EACH_EDGE (edge, heap, node)
        reach(heap, edge->to, without, seen);
}

static void a_dominator_is_what_cannot_be_gone_round(void **state)
{
    enum {
        MOST = 50
    };
    srandom(1);
    for (unsigned round = 0; round < 1000; round++) {
        AUTO(heap_deinit) struct heap heap = {0};
        AUTO(dominators_deinit) struct dominators tree = {0};
        read_graph(&heap, 2 + round % (MOST - 2), 1 + round % 3, any_node);
        assert_null(dominators_init(&tree, &heap));
        for (uint32_t cut = 1; cut < tree.count; cut++) {
            bool seen[MOST + 1] = {0};
            reach(&heap, heap.root, tree.node[cut], seen);
            for (uint32_t other = 1; other < tree.count; other++) {
                uint32_t above = other;
                while (above && above != cut)
                    above = tree.dominator[above];
                assert_int_equal(above == cut, !seen[tree.node[other]]);
            }
        }
    }
}

static unsigned neighbour(unsigned from, unsigned count)
{
    static bool forward;
    forward = !forward;
    return forward ? (from + 1) % count : MAX(from, 1) - 1;
}

static void a_long_list_needs_no_deep_stack(void **state)
{
    enum {
        COUNT = 500000
    };
    AUTO(heap_deinit) struct heap heap = {0};
    AUTO(inventory_deinit) struct inventory inventory = {0};
    read_graph(&heap, COUNT, 2, neighbour);
    assert_null(inventory_init(&inventory, &heap));
    assert_int_equal(inventory.holders.items[0].objects, COUNT - 1);
    assert_int_equal(inventory.holders.items[0].bytes, (COUNT - 1) * 40);
}

static void a_name_wins_over_a_shorter_path_from_a_stack(void **state)
{
    const char *text =
        "{\"type\":\"ROOT\", \"root\":\"machine_context\", \"references\":[\"0xc0\"]}\n"
        "{\"type\":\"ROOT\", \"root\":\"global_variables\", \"labels\":{\"0x80\":\"$a\"}}\n"
        "{\"address\":\"0x40\", \"type\":\"CLASS\", \"name\":\"Box\"}\n"
        "{\"address\":\"0x80\", \"type\":\"OBJECT\", \"class\":\"0x40\", \"references\":[\"0xc0\"],"
        " \"labels\":{\"0xc0\":\"@b\"}}\n"
        "{\"address\":\"0xc0\", \"type\":\"OBJECT\", \"class\":\"0x40\"}\n"
        "{\"address\":\"0x100\", \"type\":\"OBJECT\", \"class\":\"0x40\"}\n";
    AUTO(heap_deinit) struct heap heap = {0};
    AUTO(why_deinit) struct why why = {0};
    assert_null(read_text(&heap, text, SIZE_MAX));
    assert_null(why_init(&why, &heap, "Box"));
    assert_int_equal(why.objects, 2);
    assert_int_equal(why.garbage_objects, 1);
    AUTO_FREE char *path = why_describe(&why, &why.found.items[1]);
    assert_string_equal(path, "$a -> @b: Box");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pieces_of_any_size_read_alike),
        cmocka_unit_test(errors_name_the_line),
        cmocka_unit_test(a_dominator_is_what_cannot_be_gone_round),
        cmocka_unit_test(a_long_list_needs_no_deep_stack),
        cmocka_unit_test(a_name_wins_over_a_shorter_path_from_a_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
