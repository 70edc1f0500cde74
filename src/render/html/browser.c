/* Packs the objects of the object browser. Each text is listed once, and referred to by index. */
#include "html.h"
#include "memattach/base/text.h"
#include "memattach/model/class_names.h"
#include "memattach/model/source.h"

#include <inttypes.h>
#include <string.h>

#define MOST_REFERENCES_LISTED 40 /* besides those on the path of an object that is shown */
#define MOST_REFERENCES 300000

struct packer {
    const struct browser *browser;
    struct intern_table keys;
    json_t *texts;
    size_t references;
};

static json_t *text_id(struct packer *packer, const char *text)
{
    uint32_t id = 0;
    if (!text || !succeeded(intern(&packer->keys, text, strlen(text), &id)))
        return NULL;
    if (id == json_array_size(packer->texts))
        packer->texts = json_appended(packer->texts, html_name(text));
    return json_count(id);
}

static json_t *owned_text_id(struct packer *packer, char *text)
{
    json_t *id = text_id(packer, text);
    free(text);
    return id;
}

/* What tells the object from others of its class. Malloc'ed, or null. */
static char *detail_of(const struct inventory *inventory, uint32_t node)
{
    const struct heap *heap = inventory->heap;
    const struct heap_kind *kind = heap_kind_of(heap, node);
    const char *value = heap_value_of(heap, node);
    uint32_t length = heap->nodes.items[node].length;
    if (!heap->nodes.items[node].address)
        return strdup(inventory->paths.steps.items[inventory->path_of[node]].name);
    if (heap_is_module(kind) && !kind->hidden && !*kind->own_name)
        return strdup("(anonymous)");
    if (kind->type != HEAP_STRING && kind->type != HEAP_ARRAY && kind->type != HEAP_HASH)
        return strdup(kind->own_name);
    const char *unit = kind->type == HEAP_STRING ? (length == 1 ? "byte" : "bytes")
                                                 : (length == 1 ? "entry" : "entries");
    return value ? text_format("%s %s: \"%s\"", figure_count(length).text, unit, value)
                 : text_format("%s %s", figure_count(length).text, unit);
}

static char *site_of(const struct heap *heap, uint32_t node)
{
    uint32_t line;
    const char *file = heap_site_of(heap, heap->nodes.items[node].site, &line);
    return file ? text_format("%s:%u", source_of(file, "").short_path, line) : strdup("");
}

/* Pairs of a label and an object. `count` gets the number of all, listed or not. */
static json_t *references_of(struct packer *packer, uint32_t from, size_t *count)
{
    const struct browser *browser = packer->browser;
    json_t *list = json_array();
    size_t others = 0;
    uint32_t latest = HEAP_NONE;
    HEAP_EACH_EDGE (edge, browser->heap, from) {
        if (!browser_shows_edge(browser, from, edge))
            continue;
        ++*count;
        bool is_on_path = browser->holder[edge->to] == from && edge->to != latest;
        if (browser->place[edge->to] == HEAP_NONE || packer->references == MOST_REFERENCES ||
            (!is_on_path && others++ >= MOST_REFERENCES_LISTED))
            continue;
        latest = edge->to;
        packer->references++;
        const char *label = edge->label == HEAP_CLASS_LABEL
                                ? "(class)"
                                : intern_key(&browser->heap->labels, edge->label);
        list = json_appended(list, text_id(packer, label));
        list = json_appended(list, json_count(browser->place[edge->to]));
    }
    return list;
}

static const char *class_of(const struct heap *heap, uint32_t node)
{
    return heap->nodes.items[node].address ? class_plain_name(heap_kind_of(heap, node)->name)
                                           : "(roots)";
}

static json_t *address_of(const struct heap *heap, uint32_t node)
{
    uint64_t address = heap->nodes.items[node].address;
    return address ? json_sprintf("0x%" PRIx64, address) : json_string("");
}

/* A Holder of page/blocks.d.ts. */
static json_t *holder_of(struct packer *packer, uint32_t node)
{
    const struct heap *heap = packer->browser->heap;
    uint32_t holder = packer->browser->holder[node];
    if (holder == heap->root)
        return json_null();
    if (packer->browser->place[holder] != HEAP_NONE)
        return json_count(packer->browser->place[holder]);
    return json_pack("[ooo]", address_of(heap, holder), text_id(packer, class_of(heap, holder)),
                     owned_text_id(packer, detail_of(packer->browser->inventory, holder)));
}

/* A PackedObject of page/blocks.d.ts. */
static json_t *object_to_json(struct packer *packer, uint32_t node)
{
    const struct browser *browser = packer->browser;
    const struct heap *heap = browser->heap;
    const struct heap_node *object = &heap->nodes.items[node];
    size_t count = 0;
    json_t *references = references_of(packer, node, &count);
    char *path =
        paths_describe(&browser->inventory->paths, browser->inventory->path_of[node], NULL);
    return json_pack(
        "[oooooooooooo]", address_of(heap, node), text_id(packer, class_of(heap, node)),
        owned_text_id(packer, detail_of(browser->inventory, node)),
        owned_text_id(packer, site_of(heap, node)), owned_text_id(packer, path),
        json_count(object->bytes), json_count(browser->inventory->retained_bytes[node]),
        json_count(browser->inventory->retained_objects[node]),
        json_count(browser->referrers[node]), holder_of(packer, node), json_count(count),
        references);
}

static json_t *groups_to_json(const struct browser *browser)
{
    json_t *groups = json_array();
    for (size_t group = 0; group < browser_group_count(browser); group++) {
        const struct shortlist *list = &browser->groups[group];
        json_t *members = json_array();
        for (size_t i = 0; i < list->count; i++)
            if (browser->place[list->nodes[i]] != HEAP_NONE)
                members = json_appended(members, json_count(browser->place[list->nodes[i]]));
        groups = json_appended(
            groups, json_pack("{soso}", "count", json_count(list->offered), "members", members));
    }
    return groups;
}

json_t *html_browser(const struct browser *browser)
{
    struct packer packer = {browser, .texts = json_array()};
    json_t *objects = JSON_LIST(node, &browser->chosen, object_to_json(&packer, *node));
    intern_deinit(&packer.keys);
    return json_pack("{sssososo}", "type", "browser", "groups", groups_to_json(browser), "texts",
                     packer.texts, "objects", objects);
}
