#include "memattach/model/clients.h"
#include "memattach/base/scope.h"

#include <fnmatch.h>

#define NO_GROUP GROUP_COUNT

static const struct client known_clients[] = {
    {"PostgreSQL", {"*/pg_ext.so*"}, GROUP_POSTGRES, true},
    {"MySQL", {"*/mysql2.so*"}, GROUP_MYSQL, true},
    {"Trilogy", {"*/trilogy*/cext.so*"}, GROUP_MYSQL, false},
    {"ruby-mysql", {"*/mysql/protocol.rb"}, GROUP_MYSQL, false},
    {"postgres-pr", {"*/postgres-pr/connection.rb"}, GROUP_POSTGRES, false},
    {"Memcached", {"*/rlibmemcached.so*"}, GROUP_MEMCACHE, true},
    {"Dalli", {"*/dalli/client.rb"}, GROUP_MEMCACHE, false},
    {"SQLite",
     {"*/sqlite3_native.so*", "*/libsqlite3*.so*", "*/extralite_ext.so*", "*/amalgalite.so*"},
     NO_GROUP,
     false},
    {"SQL Server", {"*/tiny_tds.so*", "*/libsybdb.so*"}, NO_GROUP, false},
    {"Oracle", {"*/oci8lib*.so*", "*/libclntsh.so*"}, NO_GROUP, false},
    {"ODBC", {"*/libodbc.so*", "*/libiodbc.so*"}, NO_GROUP, false},
    {"Db2", {"*/ibm_db.so*", "*/libdb2.so*"}, NO_GROUP, false},
    {"Firebird", {"*/libfbclient.so*"}, NO_GROUP, false},
    {"DuckDB", {"*/duckdb_native.so*", "*/libduckdb.so*"}, NO_GROUP, false},
    {"MongoDB", {"*/mongo/client.rb"}, NO_GROUP, false},
    {"Cassandra", {"*/cassandra/cluster.rb"}, NO_GROUP, false},
    {"Couchbase", {"*/libcouchbase.so*"}, NO_GROUP, false},
};

uint32_t clients_in_file(const char *path)
{
    uint32_t found = 0;
    for (size_t i = 0; i < COUNT_OF(known_clients); i++) {
        const char *const *files = known_clients[i].files;
        for (size_t j = 0; j < COUNT_OF(known_clients->files) && files[j]; j++)
            found |= (uint32_t)!fnmatch(files[j], path, 0) << i;
    }
    return found;
}

const struct client *clients_unwatched(struct clients clients, size_t index)
{
    for (size_t i = 0; i < COUNT_OF(known_clients); i++) {
        const struct client *client = &known_clients[i];
        bool is_watched = client->can_be_hooked && clients_is_hooked(clients, client->group);
        if (clients.loaded >> i & 1 && !is_watched && !index--)
            return client;
    }
    return NULL;
}

bool clients_miss_group(struct clients clients, enum tracer_group group)
{
    const struct client *client;
    for (size_t i = 0; (client = clients_unwatched(clients, i)); i++)
        if (client->group == group)
            return true;
    return clients.lacks_ruby_files;
}

bool clients_miss_queries(struct clients clients)
{
    return clients_miss_group(clients, GROUP_MYSQL) ||
           clients_miss_group(clients, GROUP_POSTGRES) || clients_miss_group(clients, NO_GROUP);
}

bool clients_watch_all_queries(struct clients clients)
{
    return (clients_is_hooked(clients, GROUP_MYSQL) ||
            clients_is_hooked(clients, GROUP_POSTGRES)) &&
           !clients_miss_queries(clients);
}
