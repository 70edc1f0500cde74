#include "memattach/model/class_names.h"
#include "memattach/base/scope.h"

#include <string.h>

const char *class_plain_name(const char *name)
{
    static const char *const names[][2] = {
        {"(imemo: iseq)", "(compiled code)"},
        {"(imemo: ment)", "(method entry)"},
        {"(imemo: callcache)", "(method call cache)"},
        {"(imemo: callinfo)", "(method call site)"},
        {"(imemo: constcache)", "(constant cache)"},
        {"(imemo: cvar_entry)", "(class variable cache)"},
        {"(imemo: env)", "(captured variables)"},
        {"(imemo: fields)", "(instance variables)"},
        {"(imemo: cref)", "(lexical scope)"},
        {"(imemo: svar)", "(last match and $_)"},
        {"(imemo: throw_data)", "(pending break or throw)"},
        {"(imemo: ifunc)", "(block written in C)"},
        {"(imemo: memo)", "(iterator state)"},
        {"(imemo: tmpbuf)", "(temporary buffer)"},
        {"(imemo: ast)", "(syntax tree)"},
        {"(imemo: parser_strterm)", "(parser state)"},
        {"(hidden Array)", "(internal Array)"},
        {"(hidden Hash)", "(internal Hash)"},
        {"(hidden String)", "(internal String)"},
        {"(hidden VM)", "(VM tables)"},
        {"(hidden VM/cc_table)", "(method cache table)"},
        {"(hidden VM/id_table)", "(method or constant table)"},
        {"(hidden symbol-id-entry-list)", "(Symbol table)"},
        {"(hidden autoload)", "(pending autoload)"},
    };
    for (size_t i = 0; *name == '(' && i < COUNT_OF(names); i++)
        if (!strcmp(name, names[i][0]))
            return names[i][1];
    return name;
}
