/* What we do about dlopen. A library opened with RTLD_DEEPBIND binds to the runtimes past our exports. */
#pragma once

/* Hooks the imports of what this thread has opened in that way. dlopen finds its caller from its return
 * address, so we do not see it return; but the program needs a dlsym before it can call the library. */
void opening_finish(void);
/* Notes the libraries that no such call has followed, if they may have used the GPU. */
void opening_check(void);
