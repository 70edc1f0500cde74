/* What differs from one release series of Ruby to the next; src/ruby/releases.c has the values.
 * Code tests these fields, never a version. Agents get a copy, so it must hold no pointer.
 * Offsets are in bytes. Each group starts with its source in Ruby's tree. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* enum imemo_type in internal/imemo.h: the kinds after imemo_tmpbuf, which get renumbered. */
enum ruby_late_imemo {
    IMEMO_OTHER,
    IMEMO_AST,
    IMEMO_PARSER_STRTERM,
    IMEMO_CVAR_ENTRY,
    IMEMO_CALLINFO,
    IMEMO_CALLCACHE,
    IMEMO_CONSTCACHE,
    IMEMO_FIELDS,
};

struct ruby_late_imemos {
    uint8_t in_order[7];
};

/* Instructions that became leaves, or stopped being so, together: see src/ruby/instructions.c.
 */
enum ruby_leaf_group {
    LEAVES_LITERALS = 1,
    LEAVES_PLUS = 2,
    LEAVES_WRITES = 4,
};

struct ruby_layout {
    bool is_classic; /* Ruby 1.8.7, which sets only singleton_flag and shared_flag besides */

    /* include/ruby/internal/{special_consts,fl_type}.h */
    uint8_t undefined;       /* Qundef, the largest of the small special constants */
    uint8_t promoted_flags;  /* all set in an object of the old generation */
    uint16_t singleton_flag; /* of a class */
    uint16_t shared_flag;    /* of a String or Array that points into another's buffer */
    struct ruby_late_imemos late_imemos;

    /* struct RString, RArray and RTypedData in include/ruby/internal/core; rb_io_t */
    uint8_t string_embedded_bytes;
    bool string_length_in_flags;        /* while it is embedded */
    uint8_t array_embedded_length_mask; /* after the shift */
    uint32_t array_root_flag; /* of an Array that others share: its length is its capacity */
    uint8_t data_type;        /* the pointer to the rb_data_type_t */
    uint8_t io_descriptor;

    /* struct RHash in internal/hash.h, and ar_table in hash.c */
    uint8_t small_hash_entry_words; /* 0 if every Hash has an st_table */
    bool hash_table_in_slot;        /* otherwise the slot points to it */

    /* rb_iseq_constant_body in vm_core.h, and iseq_insn_info_entry in iseq.h */
    uint8_t body_local_names; /* local_table */
    uint8_t body_lines;       /* insns_info */
    uint8_t body_line_count;  /* insns_info_size; 0 if the lines have a succ_index_table instead */
    uint8_t line_entry_bytes;
    bool first_line_is_fixnum;

    /* insns.def */
    bool pc_lags;        /* a leaf instruction, which calls no method, runs before pc advances */
    uint8_t leaf_groups; /* those that are leaves, if pc lags */

    /* rb_thread_t and rb_execution_context_t in vm_core.h, thread_pthread.c, ractor.c, box.c */
    uint8_t thread_context;       /* the thread's pointer to its execution context */
    bool context_is_thread_local; /* otherwise one variable has that of the GVL's holder */
    bool fiber_locals_by_id;      /* in an rb_id_table; otherwise in an st_table */
    bool has_ractors;
    bool has_mn_threads;        /* a Ruby thread may be a coroutine on any native thread */
    bool class_names_need_lock; /* rb_class_path_cached takes the VM's lock */
    uint8_t box_features;       /* loaded_features in rb_box_t; 0 if rb_vm_t has it */

    /* Heap pages and rb_objspace_t, in gc.c or gc/default/default.c */
    bool slots_vary; /* in size, by heap page */
    uint32_t heap_page_bytes;
    bool page_list_is_darray;                     /* otherwise a pointer and a count */
    uint8_t malloc_bytes, malloc_limit, gc_flags; /* the flags are within the word at that offset */
    bool has_gc_config;             /* GC.config's switch for major GCs is just before the flags */
    bool counts_by_pool;            /* each size pool has its own total_allocated_objects */
    uint16_t counter_batch;         /* allocations that a Ractor may not have added to it yet */
    uint8_t minor_gcs_before_count; /* from profile.minor_gc_count to profile.count */
    bool gc_reads_cpu_clock;        /* so no seccomp filter can forbid clock_gettime */
    bool gc_hides_finalizers;       /* they are not among the roots that it reports */
    bool frees_data_at_exit; /* live T_DATA and T_FILE objects go through the sweeper's code */

    /* transient_heap.c: small Arrays, Hashes, Structs and objects' variables start in an arena.
     * Those that survive a GC are then evacuated to malloc's memory. */
    bool has_transient_heap;

    /* Compaction, in the same files. The last two are 0 unless moves count as allocations. */
    uint8_t moved_to;         /* destination in struct RMoved; 0 if there is no compaction */
    bool compacts_outside_gc; /* in a pass of its own, with rb_during_gc() false */
    uint16_t moves_by_type;   /* from profile.count to a table that each compaction resets */
    uint16_t total_moved;     /* from profile.count to a running total */

    /* How vm_backtrace.c shows frames, which memattach's stacks follow. */
    bool eval_takes_outer_label; /* an eval is labelled by the code that it runs in */
    bool hides_rescue_frames;    /* a rescue or ensure clause only gives its line to its method */
    bool hides_jit_builtins;     /* the Ruby versions of Array#each and others, used under YJIT */
    bool hides_builtins;         /* all of Ruby's own Ruby code is shown as C methods */
};
