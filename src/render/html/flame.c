/* Packs a flame graph as its tree and its parts, which the page sums. */
#include "html.h"

json_t *html_with_amounts(json_t *list, const struct flame *flame, const double *amounts)
{
    for (size_t i = 0; flame->measures[i].title; i++)
        list = json_appended(list, html_number(amounts[i]));
    return list;
}

static bool has_own_amount(const struct flame_box *box)
{
    for (size_t i = 0; i < FLAME_MOST_MEASURES; i++)
        if (box->amounts[i] > 0)
            return true;
    return false;
}

/* What a box has of its own follows as one more part, which no row counts. */
static json_t *json_parts(const struct flame *flame)
{
    json_t *parts = json_array();
    VEC_EACH (part, &flame->parts)
        if (part->place != FLAME_LEFT_OUT)
            parts = html_with_amounts(json_appended(parts, json_count(part->box)), flame,
                                      part->amounts);
    for (size_t box = 0; box < flame->boxes.count; box++)
        if (has_own_amount(&flame->boxes.items[box]))
            parts = html_with_amounts(json_appended(parts, json_count(box)), flame,
                                      flame->boxes.items[box].amounts);
    return parts;
}

static json_t *json_measure(const struct flame *flame, const struct flame_measure *measure)
{
    return json_pack("{ssssss?sb}", "title", measure->title, "unit",
                     measure->is_bytes ? "bytes" : "count", "column", measure->column, "estimated",
                     flame->estimated || (measure->is_bytes && flame->bytes_estimated));
}

json_t *html_flame(const struct flame *flame)
{
    json_t *measures = json_array(), *legend = json_array();
    json_t *titles = json_array(), *boxes = json_array();
    for (const struct flame_measure *measure = flame->measures; measure->title; measure++)
        measures = json_appended(measures, json_measure(flame, measure));
    for (size_t kind = 0; kind <= BOX_OTHER; kind++)
        legend = json_appended(legend, json_pack("s?", flame->legend[kind]));
    for (uint32_t id = 0; id < flame->titles.entries.count; id++) {
        const char *key = intern_key(&flame->titles, id);
        titles = json_appended(titles, json_pack("[oi]", html_name(key + 1), *key - '0'));
    }
    for (size_t i = 0; i < flame->boxes.count; i++) {
        const struct flame_box *box = &flame->boxes.items[i];
        boxes = json_appended(json_appended(boxes, json_count(i - box->parent)),
                              json_count(box->title));
    }
    return json_pack("{sssssosososbsososo}", "type", "flame", "name", flame->name, "measures",
                     measures, "legend", legend, "first", json_count(flame->first_measure),
                     "partial", flame->is_partial, "titles", titles, "boxes", boxes, "parts",
                     json_parts(flame));
}
