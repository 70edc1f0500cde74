/* The table of Ruby's release series. Each entry states what changed since the one before, and
 * protocol/ruby_layout.h says what each field means and where Ruby's source defines it. */
#include "memattach/base/scope.h"
#include "memattach/ruby/classic.h"

#include <string.h>

static void ruby_2_5(struct ruby_layout *layout)
{
    *layout = (struct ruby_layout){
        .undefined = 0x34,
        .promoted_flags = 0x60,
        .singleton_flag = 0x1000,
        .shared_flag = 0x4000,
        .late_imemos = {{IMEMO_AST, IMEMO_PARSER_STRTERM, IMEMO_CALLINFO, IMEMO_CALLCACHE,
                         IMEMO_CONSTCACHE}},
        .string_embedded_bytes = 16,
        .string_length_in_flags = true,
        .array_embedded_length_mask = 0x3,
        .array_root_flag = 0x20000,
        .data_type = 16,
        .io_descriptor = 8,
        .body_local_names = 120,
        .body_lines = 112,
        .body_line_count = 200,
        .line_entry_bytes = 12,
        .first_line_is_fixnum = true,
        .thread_context = 32,
        .heap_page_bytes = 0x4000,
        .malloc_limit = 0,
        .malloc_bytes = 8,
        .gc_flags = 16,
        .minor_gcs_before_count = 40,
        .frees_data_at_exit = true,
    };
}

static void ruby_2_6(struct ruby_layout *layout)
{
    layout->small_hash_entry_words = 3;
    layout->body_local_names = 152;
    layout->body_lines = 120;
    layout->body_line_count = 0;
    layout->line_entry_bytes = 8;
    layout->pc_lags = true;
    layout->leaf_groups = LEAVES_LITERALS | LEAVES_WRITES;
    layout->has_transient_heap = true;
}

static void ruby_2_7(struct ruby_layout *layout)
{
    layout->array_root_flag = 0x1000000;
    layout->small_hash_entry_words = 2;
    layout->leaf_groups = LEAVES_LITERALS | LEAVES_PLUS;
    layout->minor_gcs_before_count = 48;
    layout->moved_to = 8;
    layout->compacts_outside_gc = true;
    layout->moves_by_type = 0x170;
}

static void ruby_3_0(struct ruby_layout *layout)
{
    layout->io_descriptor = 16;
    layout->thread_context = 40;
    layout->context_is_thread_local = true;
    layout->fiber_locals_by_id = true;
    layout->has_ractors = true;
    layout->minor_gcs_before_count = 56;
    layout->moved_to = 16;
    layout->compacts_outside_gc = false;
    layout->moves_by_type = 0;
}

static void ruby_3_1(struct ruby_layout *layout)
{
    layout->line_entry_bytes = 12;
    layout->gc_reads_cpu_clock = true;
}

static void ruby_3_2(struct ruby_layout *layout)
{
    layout->undefined = 0x24;
    layout->string_embedded_bytes = 24;
    layout->string_length_in_flags = false;
    layout->array_embedded_length_mask = 0x7f;
    layout->body_local_names = 144;
    layout->body_lines = 112;
    layout->first_line_is_fixnum = false;
    layout->thread_context = 48;
    layout->class_names_need_lock = true;
    layout->slots_vary = true;
    layout->heap_page_bytes = 0x10000;
}

static void ruby_3_3(struct ruby_layout *layout)
{
    layout->promoted_flags = 0x20;
    layout->hash_table_in_slot = true;
    layout->pc_lags = false;
    layout->has_mn_threads = true;
    layout->class_names_need_lock = false;
    layout->counts_by_pool = true;
    layout->has_transient_heap = false;
    layout->frees_data_at_exit = false;
}

static void ruby_3_4(struct ruby_layout *layout)
{
    layout->singleton_flag = 0x2000;
    layout->shared_flag = 0x1000;
    layout->page_list_is_darray = true;
    layout->has_gc_config = true;
    layout->gc_hides_finalizers = true;
    layout->total_moved = 0x478;
    layout->eval_takes_outer_label = true;
    layout->hides_rescue_frames = true;
    layout->hides_jit_builtins = true;
}

static void ruby_4_0(struct ruby_layout *layout)
{
    layout->late_imemos = (struct ruby_late_imemos){
        {IMEMO_CVAR_ENTRY, IMEMO_CALLINFO, IMEMO_CALLCACHE, IMEMO_CONSTCACHE, IMEMO_FIELDS}};
    layout->data_type = 24;
    layout->box_features = 56;
    layout->malloc_bytes = 0;
    layout->malloc_limit = 16;
    layout->gc_flags = 24;
    layout->counter_batch = 1024;
    layout->hides_jit_builtins = false;
    layout->hides_builtins = true;
}

static const struct {
    const char *series;
    void (*apply_changes)(struct ruby_layout *layout);
} releases[] = {
    {"2.5", ruby_2_5}, {"2.6", ruby_2_6}, {"2.7", ruby_2_7}, {"3.0", ruby_3_0}, {"3.1", ruby_3_1},
    {"3.2", ruby_3_2}, {"3.3", ruby_3_3}, {"3.4", ruby_3_4}, {"4.0", ruby_4_0},
};

static bool is_in_series(const char *version, const char *series)
{
    size_t length = strlen(series);
    return !strncmp(version, series, length) && (version[length] == '.' || !version[length]);
}

bool ruby_layout_of(const char *version, struct ruby_layout *layout)
{
    for (size_t i = 0; i < COUNT_OF(releases); i++) {
        releases[i].apply_changes(layout);
        if (is_in_series(version, releases[i].series))
            return true;
    }
    *layout = (struct ruby_layout){0};
    return false;
}

struct error *ruby_choose_layout(struct ruby *ruby)
{
    if (!strcmp(ruby->version, CLASSIC_VERSION))
        return classic_choose_layout(ruby);
    if (ruby_layout_of(ruby->version, &ruby->layout))
        return NULL;
    const char *newest = releases[COUNT_OF(releases) - 1].series;
    return error_new("it runs Ruby %s, and this memattach supports only Ruby " CLASSIC_VERSION
                     " and %s to %s. %s",
                     ruby->version, releases[0].series, newest,
                     strverscmp(ruby->version, newest) > 0 ? "Look for a newer memattach"
                                                           : "Upgrade Ruby to profile it");
}
