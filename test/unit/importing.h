/* Hooks a forked child of the test, with our code both near its libraries and far from them. These
 * are the tests for every port, which the port's imports_test.c includes. */
#pragma once

#include "unit.h"

#include "memattach/inject/imports.h"
#include "memattach/inject/removal.h"
#include "memattach/session/retry.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define CALLS_AT 8 /* in the data, counted down */
#define CODE_BYTES 0x40000
#define CYCLES 100

enum order {
    LOAD_LAZY,
    LOAD_EAGER,
    UNLOAD,
    CALL,
    KEEP_ADDRESS,
    CALL_KEPT,
    CALL_HERE,
    CALL_SEVEN,
    CALL_SEVEN_FOREVER, /* on a thread of its own */
    CALL_PORT,          /* and any number above it, for serve_port() */
};

static void *resident; /* the library that stays loaded */
static int (*seven)(int);

/* The port's test defines these two. The first writes a wrapper that counts down at CALLS_AT. The
 * second runs in the child, and gives `parent` if all is well. */
static void write_wrapper(struct injection *injection);
static pid_t serve_port(int order, void *library, pid_t parent);

static struct {
    int socket;
    struct process process;
    struct injection injection;
    struct imports *imports;
    bool ignores_null; /* the next hook */
} child;

static void *call_forever(void *unused)
{
    while (seven(1) == 7)
        continue;
    abort();
}

static void serve(int socket)
{
    void *library = NULL;
    pid_t parent = getppid();
    pid_t (*kept)(void) = NULL;
    for (char order; read(socket, &order, 1) == 1;) {
        pid_t answer = 0;
        if (order == LOAD_LAZY || order == LOAD_EAGER)
            library = dlopen(order == LOAD_LAZY ? LAZY_IMPORTER : EAGER_IMPORTER, RTLD_LAZY);
        else if (order == UNLOAD && library)
            dlclose(library);
        else if (order == KEEP_ADDRESS)
            kept = ((void *(*)(void))dlsym(library, "address_of_getppid"))();
        else if (order == CALL)
            answer = ((pid_t(*)(void))dlsym(library, "call_getppid"))();
        else if (order == CALL_SEVEN)
            answer = seven(1) == 7 && !seven(0) ? parent : 0;
        else if (order == CALL_SEVEN_FOREVER)
            answer = pthread_create(&(pthread_t){0}, NULL, call_forever, NULL) ? 0 : parent;
        else if (order >= CALL_PORT)
            answer = serve_port(order, library, parent);
        else
            answer = order == CALL_KEPT && kept ? kept() : getppid();
        if (write(socket, &answer, sizeof(answer)) != sizeof(answer))
            break;
    }
    _exit(0);
}

static void ask(int order)
{
    pid_t answer;
    assert_int_equal(write(child.socket, &(char){(char)order}, 1), 1);
    assert_int_equal(read(child.socket, &answer, sizeof(answer)), sizeof(answer));
    assert_int_equal(answer, order >= CALL && order != KEEP_ADDRESS ? getpid() : 0);
}

static int start_child(void **state)
{
    int sockets[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
    pid_t pid = fork();
    close(sockets[!pid]);
    if (!pid)
        serve(sockets[0]);
    child.socket = sockets[1];
    child.ignores_null = false;
    must(process_open(&child.process, pid));
    ask(CALL_HERE); /* so that its own first call is over */
    return 0;
}

static int end_child(void **state)
{
    int status = -1;
    close(child.socket);
    waitpid(child.process.pid, &status, 0);
    process_close(&child.process);
    return status;
}

static struct error *try_attach(void **state, const char *name, uint64_t entry)
{
    AUTO(maps_deinit) struct maps maps = {0};
    struct injection *injection = &child.injection;
    uint64_t near = (uintptr_t)*state;
    must(maps_read(&maps, child.process.pid));
    must(injection_init(injection, &child.process, &maps, (struct range){near, near},
                        (struct injection_sizes){CODE_BYTES, PAGE_BYTES, PAGE_BYTES}));
    write_wrapper(injection);
    struct import_hook hook = {
        name, {entry, journal_code(&injection->journal), .ignores_null = child.ignores_null}};
    must(imports_create(&child.imports, injection, &child.process, &maps, &(struct image){0}, &hook,
                        1));

    struct tracee tracee;
    bool changed;
    must(tracee_stop(&tracee, &child.process));
    struct error *error = injection_apply(injection, &tracee, true, &changed);
    tracee_resume(&tracee);
    return error;
}

static void detach(void)
{
    struct removal removal = {.despite_owner = true, .allow_seccomp = true};
    must(removal_run(&removal, &child.process));
    VEC_EACH (entry, &child.injection.journal.entries) {
        uint8_t found[8];
        if (memcmp(entry->original, entry->replacement, entry->size) != 0 &&
            memory_read(&child.process.memory, entry->address, found, entry->size))
            assert_memory_not_equal(found, entry->replacement, entry->size);
    }
    imports_destroy(child.imports);
    injection_deinit(&child.injection);
}

/* `state` is an address that our code is to be near. On a busy machine, the child may get no turn
 * to leave the code in time. A session then tries again, and so does this. */
static void attach(void **state, const char *name, uint64_t entry)
{
    struct error *error = try_attach(state, name, entry);
    for (int tries = 1; awaits_retry(error, tries); tries++) {
        detach();
        error = try_attach(state, name, entry);
    }
    must(error);
}

static int calls_seen(void)
{
    int32_t count;
    assert_true(memory_read(&child.process.memory,
                            journal_data(&child.injection.journal) + CALLS_AT, &count, 4));
    return -count;
}

static void refresh(void)
{
    double pause = 0;
    must(imports_refresh(child.imports, &pause));
}

static void a_slot_binds_lazily_beneath_its_wrapper(void **state)
{
    ask(LOAD_LAZY);
    attach(state, "getppid", 0);
    ask(CALL);
    ask(CALL);
    ask(CALL_HERE);
    assert_int_equal(calls_seen(), 3);
    detach();
    ask(CALL);
}

static void an_address_taken_meanwhile_outlives_the_detach(void **state)
{
    ask(LOAD_EAGER);
    attach(state, "getppid", 0);
    ask(KEEP_ADDRESS);
    ask(CALL);
    assert_int_equal(calls_seen(), 1);
    detach();
    ask(CALL_KEPT);
}

static void libraries_come_and_go(void **state)
{
    attach(state, "getppid", 0);
    for (int round = 1; round <= 4; round++) {
        ask(round < 3 ? LOAD_LAZY : LOAD_EAGER);
        refresh();
        ask(CALL);
        assert_int_equal(calls_seen(), round);
        ask(UNLOAD);
        refresh();
    }
    assert_int_equal(imports_facts(child.imports).late_libraries, 4);
    ask(LOAD_LAZY);
    detach();
    ask(CALL);
}

static void a_hook_at_the_entry_sees_calls_through_pointers(void **state)
{
    attach(state, "seven", (uintptr_t)seven);
    assert_int_equal(imports_facts(child.imports).entries, 1);
    ask(CALL_SEVEN);
    assert_int_equal(calls_seen(), 2);
    detach();
    ask(CALL_SEVEN);
}

static void a_thread_that_never_rests_outlasts_many_detaches(void **state)
{
    ask(CALL_SEVEN_FOREVER);
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        attach(state, "seven", (uintptr_t)seven);
        while (!calls_seen())
            sched_yield();
        detach();
    }
    ask(CALL_SEVEN);
}

static void slots_stand_in_for_an_entry_that_cannot_be_hooked(void **state)
{
    attach(state, "getppid", (uintptr_t)seven + 2);
    assert_int_equal(imports_facts(child.imports).missed_entries, 1);
    ask(CALL_HERE);
    assert_int_equal(calls_seen(), 1);
    detach();
}

#define NEAR_AND_FAR(test)                                                                         \
    cmocka_unit_test_prestate_setup_teardown(test, start_child, end_child, stdout),                \
        cmocka_unit_test_prestate_setup_teardown(test, start_child, end_child, &child)

#define TESTS_FOR_EVERY_PORT                                                                       \
    NEAR_AND_FAR(a_slot_binds_lazily_beneath_its_wrapper),                                         \
        NEAR_AND_FAR(an_address_taken_meanwhile_outlives_the_detach),                              \
        NEAR_AND_FAR(libraries_come_and_go),                                                       \
        NEAR_AND_FAR(a_hook_at_the_entry_sees_calls_through_pointers),                             \
        NEAR_AND_FAR(a_thread_that_never_rests_outlasts_many_detaches),                            \
        NEAR_AND_FAR(slots_stand_in_for_an_entry_that_cannot_be_hooked)

static int load_resident(void **state)
{
    resident = dlopen(RESIDENT_IMPORTER, RTLD_NOW);
    seven = resident ? dlsym(resident, "seven") : NULL;
    return !seven;
}
