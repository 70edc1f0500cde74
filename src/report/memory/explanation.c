/* The report of `explain`. */
#include "memattach/report/views.h"

static void add_cluster(struct block *root, const struct explanation *explanation,
                        const struct report_options *options)
{
    const struct memory_parts *sum = &explanation->sum;
    struct block *summary = add_container(root, BLOCK_SUMMARY);
    add_block(summary, BLOCK_HEADLINE, "%zu processes use %s together (PSS)",
              explanation->processes.count, figure_bytes(sum->pss_bytes).text);
    add_block(summary, BLOCK_PARAGRAPH,
              "%s is private to one of them, and %s is shared. Their RSS adds up to %s, "
              "but that counts a shared page once for each process.",
              figure_bytes(sum->private_bytes).text,
              figure_bytes(EXCESS(sum->pss_bytes, sum->private_bytes)).text,
              figure_bytes(sum->rss_bytes).text);
    if (sum->swap_bytes)
        add_block(summary, BLOCK_PARAGRAPH, "They also have up to %s in swap.",
                  figure_bytes(sum->swap_bytes).text);

    struct block *table = add_block(add_container(root, BLOCK_TABS), BLOCK_TABLE, "Processes");
    size_t count = explanation->processes.count;
    for (size_t i = 0, end = table_limit(table, rows_shown(options, count), count); i < end; i++) {
        const struct explained_process *process = &explanation->processes.items[i];
        table_row(table, false);
        cell_bytes(table, "PSS", process->memory.pss_bytes);
        cell_bytes(table, "Private", process->memory.private_bytes);
        cell_bytes(table, "Shared", explained_shared_bytes(&process->memory));
        cell_bytes(table, "RSS", process->memory.rss_bytes);
        cell_text(table, "PID", COLUMN_LABEL, "%d", process->pid);
        cell_text(table, "Command", COLUMN_NAME, "%s", process->command);
    }
    add_table_footnote(
        root, table,
        "Private: freed if the process exits. Shared: still in common with the master "
        "or other workers, and libraries. For the details of another process, pass only its PID.");
}

void view_explanation(struct block *root, const struct explanation *explanation,
                      const struct inventory *inventory, const struct report_options *options)
{
    const struct explained_process *largest = explanation->processes.items;
    bool is_cluster = explanation->processes.count > 1;
    if (is_cluster)
        add_cluster(root, explanation, options);
    if (explanation->workers_left_out)
        add_block(root, BLOCK_WARNING, "%s", workers_warning(explanation).text);
    add_memory_opening(root,
                       block_text(root, "process %d%s", largest->pid,
                                  is_cluster ? ", which has the largest PSS," : ""),
                       &largest->memory, inventory);
    if (inventory)
        add_snapshot(root, inventory, options);
    if (explanation->no_snapshot)
        add_block(root, BLOCK_WARNING, "Warning: there are no holders, because memattach %s.",
                  explanation->no_snapshot);
    root->text = block_text(root, "Memory of PID %d", largest->pid);
}

struct memory_sentence workers_warning(const struct explanation *explanation)
{
    struct memory_sentence sentence;
    (void)snprintf(sentence.text, sizeof(sentence.text),
                   "This leaves out %zu Ruby child process%s. Add --subprocesses to include %s.",
                   explanation->workers_left_out, explanation->workers_left_out == 1 ? "" : "es",
                   explanation->workers_left_out == 1 ? "it" : "them");
    return sentence;
}
