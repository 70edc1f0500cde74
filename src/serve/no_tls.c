/* What a static build has in place of GnuTLS: see CMakeLists.txt. */
#include <stdlib.h>

int no_tls_succeed(void);
_Noreturn void no_tls_abort(void);

/* libmicrohttpd sets GnuTLS up when the program starts. */
int no_tls_succeed(void)
{
    return 0;
}

/* It calls the other functions only with MHD_USE_TLS. */
void no_tls_abort(void)
{
    abort();
}
