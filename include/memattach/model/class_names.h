/* Plain names for the objects that Ruby keeps for itself. Files and JSON keep Ruby's own terms. */
#pragma once

/* "(compiled code)" for "(imemo: iseq)". Any other name is returned as it is. */
const char *class_plain_name(const char *name);
