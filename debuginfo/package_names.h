/* What this machine's distribution calls the packages that linetrace needs. */
#pragma once

/* These give advice such as "install it with: apt install libc6-dbg". */
char *package_advice_for_kernel(const char *release);
char *package_advice_for_kernel_source(const char *release);
char *package_advice_for_program(const char *path);

/* NULL if the program is from no package. */
char *package_advice_for_program_source(const char *path);
