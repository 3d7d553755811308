# Builds the preloaded library and the scan's inner loops into DESTINATION. Needs only a C compiler.
DESTINATION ?= ../leakledger/lib
CFLAGS ?= -O2 -g
FLAGS = -std=gnu11 -D_GNU_SOURCE -I. -fPIC -shared -fvisibility=hidden -fno-plt -fasynchronous-unwind-tables \
	-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wstrict-prototypes -Wl,-z,now,-z,relro,-z,defs

PRELOADED = clock.c process.c spawn.c hook/entry.S $(wildcard $(addsuffix /*.c,backend driver fault hook ledger pool python scan stack))
HEADERS = $(wildcard *.h */*.h */*.def)

all: $(DESTINATION)/libleakledger.so $(DESTINATION)/libleakledger-mark.so

# Built beside the old file and moved over it, because a running workload may have that one mapped.
define link
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(FLAGS) $(1) -o $@.new.so $(filter %.c %.S,$^) $(2)
	@mv $@.new.so $@
endef

# The library defines free and realloc, so the compiler must not reason about them as built-ins.
$(DESTINATION)/libleakledger.so: $(PRELOADED) $(HEADERS) Makefile
	$(call link,-fno-builtin-free -fno-builtin-realloc -fno-builtin-malloc -U_FORTIFY_SOURCE,-ldl -pthread)

$(DESTINATION)/libleakledger-mark.so: $(wildcard mark/*.c) $(HEADERS) Makefile
	$(call link)
