/* Shared by the files of this agent. It calls nothing of Ruby's, and needs no locks, as all of
 * Ruby's threads take turns on one native thread. */
#pragma once

#include "memattach/protocol/classic.h"

#include "../writer.h"

extern const struct classic_config config;
extern struct classic_state state;

/* sites.c */

/* Finds the id of a site, and first defines it in the ring if it is new. False if the ring is full.
 */
bool find_site(struct ring_header *ring, struct classic_new_object new_object, uint64_t *id);
/* Each allocation adds to the budget for finding the names of classes. */
void earn_search_steps(void);
