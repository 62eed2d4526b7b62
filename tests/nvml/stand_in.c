/* A stand-in for libnvidia-ml.so.1 with two GPUs. STAND_IN says what is wrong with them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum { OK = 0, INVALID = 2, NOT_FOUND = 6, NOT_LOADED = 9, LOST = 15, MISMATCH = 18 };

struct pci { char legacy_id[16]; unsigned domain, bus, device, id, subsystem; char bus_id[32]; };
struct fabric { unsigned version; unsigned char cluster[16]; int status; unsigned clique; unsigned char state; unsigned health; };

static int is(const char *fault) { return getenv("STAND_IN") && !strcmp(getenv("STAND_IN"), fault); }
/* A handle is the GPU's index plus one, and each fault is the second GPU's. */
static int has(long gpu, const char *fault) { return gpu == 2 && is(fault); }

int nvmlInit_v2(void) {
    /* The real one makes the nodes that it misses. */
    if (getenv("STAND_IN_NODE")) mknod(getenv("STAND_IN_NODE"), S_IFCHR | 0600, makedev(195, 255));
    while (is("hang")) pause();
    if (is("crash")) abort();
    return is("mismatch") ? MISMATCH : is("unloaded") ? NOT_LOADED : OK;
}

int nvmlShutdown(void) { return OK; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 2; return OK; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *gpu) { *gpu = index + 1; return has(*gpu, "gone") ? LOST : OK; }
int nvmlDeviceGetName(long gpu, char *name, unsigned size) { snprintf(name, size, "Stand-in %ld", gpu); return OK; }
int nvmlDeviceGetPersistenceMode(long gpu, int *mode) { *mode = gpu != 0; return OK; }
int nvmlDeviceGetMaxMigDeviceCount(long gpu, unsigned *count) { *count = 7; return gpu ? OK : INVALID; }

int nvmlDeviceGetPciInfo_v3(long gpu, struct pci *pci) {
    snprintf(pci->bus_id, sizeof pci->bus_id, "00000000:%02X:00.0", 0x3a + (unsigned char)gpu);
    return OK;
}

int nvmlDeviceGetMigMode(long gpu, unsigned *current, unsigned *pending) {
    *current = *pending = has(gpu, "mig-empty") || has(gpu, "mig");
    return OK;
}

int nvmlDeviceGetMigDeviceHandleByIndex(long gpu, unsigned slot, long *instance) {
    *instance = 100 + slot;
    return has(gpu, "mig") && slot % 3 == 0 ? OK : NOT_FOUND;
}

int nvmlDeviceGetTotalEccErrors(long gpu, int uncorrected, int lifetime, unsigned long long *count) {
    *count = uncorrected && !lifetime ? 5 * has(gpu, "memory") : 99;
    return has(gpu, "lost") ? LOST : OK;
}

int nvmlDeviceGetRemappedRows(long gpu, unsigned *corrected, unsigned *uncorrected, unsigned *pending, unsigned *failed) {
    *corrected = *uncorrected = 1;
    *pending = has(gpu, "memory");
    *failed = 0;
    return OK;
}

int nvmlDeviceGetGpuFabricInfoV(long gpu, struct fabric *fabric) {
    if (fabric->version != (sizeof *fabric | 2 << 24)) return INVALID;
    fabric->state = has(gpu, "fabric") ? 2 : 3;
    fabric->status = OK;
    return OK;
}
