#include "memattach/os/elf/debug_files.h"
#include "memattach/base/scope.h"

#include <gelf.h>
#include <string.h>

#define DEBUG_ROOT "/usr/lib/debug"
#define MOST_ID_BYTES 64
#define MOST_SECTION_BYTES 4096

struct identity {
    char build_id[2 * MOST_ID_BYTES + 1]; /* in hexadecimal, or "" */
    char link[NAME_MAX + 1];              /* from .gnu_debuglink, or "" */
};

static void read_build_id(Elf_Data *data, struct identity *identity)
{
    GElf_Nhdr note;
    size_t name, bytes;
    for (size_t at = 0; (at = gelf_getnote(data, at, &note, &name, &bytes));) {
        const uint8_t *start = data->d_buf;
        if (note.n_type != NT_GNU_BUILD_ID || note.n_namesz != sizeof(ELF_NOTE_GNU) ||
            memcmp(start + name, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) != 0)
            continue;
        for (size_t i = 0; i < MIN(note.n_descsz, MOST_ID_BYTES); i++)
            (void)snprintf(identity->build_id + 2 * i, sizeof("ff"), "%02x", start[bytes + i]);
    }
}

static struct identity identity_of(int file)
{
    struct identity identity = {"", ""};
    size_t names = 0;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(file, ELF_C_READ, NULL);
    Elf_Scn *section = NULL;
    while (!elf_getshdrstrndx(elf, &names) && (section = elf_nextscn(elf, section))) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_size > MOST_SECTION_BYTES)
            continue;
        const char *name = elf_strptr(elf, names, header.sh_name);
        bool is_link = name && !strcmp(name, ".gnu_debuglink");
        Elf_Data *data = is_link || header.sh_type == SHT_NOTE ? elf_getdata(section, NULL) : NULL;
        if (data && data->d_buf && is_link)
            (void)snprintf(identity.link, sizeof(identity.link), "%.*s", (int)data->d_size,
                           (const char *)data->d_buf);
        else if (data && data->d_buf)
            read_build_id(data, &identity);
    }
    elf_end(elf);
    return identity;
}

void debug_places_find(struct debug_places *places, int file, const char *path)
{
    static const char *const around_folder[][2] = {{"", ""}, {"", "/.debug"}, {DEBUG_ROOT, ""}};
    struct identity identity = identity_of(file);
    const char *slash = strrchr(path, '/');
    places->count = 0;
    if (strlen(identity.build_id) <= 2)
        return;
    (void)snprintf(places->paths[places->count++], PATH_MAX, DEBUG_ROOT "/.build-id/%.2s/%s.debug",
                   identity.build_id, identity.build_id + 2);
    if (!slash || !*identity.link || strchr(identity.link, '/'))
        return;
    for (size_t i = 0; i < COUNT_OF(around_folder); i++)
        (void)snprintf(places->paths[places->count++], PATH_MAX, "%s%.*s%s/%s", around_folder[i][0],
                       (int)(slash - path), path, around_folder[i][1], identity.link);
}

bool debug_file_matches(int file, int debug_file)
{
    struct identity own = identity_of(file), other = identity_of(debug_file);
    return *own.build_id && !strcmp(own.build_id, other.build_id);
}
