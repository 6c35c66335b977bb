"""The functions of FMI 2.0 for co-simulation, around a model's `init` and `step`."""

from string import Template

_INTERFACE = Template("""\
/* The FMI 2.0 co-simulation interface of $name. It spells out the standard's types, and needs no header of it. */
#include "$name.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define GUID "$guid"
#define PERIOD $period
#define HAS_FEEDTHROUGH $has_feedthrough
#define INPUTS ${macro}_INPUTS
#define VARIABLES (${macro}_INPUTS + ${macro}_OUTPUTS)
#define SLACK 1e-4 /* of a sample, for the rounding of times */

#define JOINED(a, b) a##b
#define PREFIXED(a, b) JOINED(a, b)
#if defined(DISABLE_PREFIX) || !defined(FMI2_FUNCTION_PREFIX)
#define FMI(function) function
#else
#define FMI(function) PREFIXED(FMI2_FUNCTION_PREFIX, function)
#endif
#ifdef _WIN32
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED
#endif

enum { OK = 0, DISCARD = 2, FAILED = 3, CO_SIMULATION = 1 };

typedef struct {
    void (*log)(void *, const char *, int, const char *, const char *, ...);
    void (*others[3])(void);
    void *environment;
} Callbacks;

typedef struct {
    ${name}_state state;
    double values[VARIABLES], start, samples;
} Memory;

typedef struct {
    Memory now;
    ${name}_state spare;
    Callbacks callbacks;
    char name[];
} Instance;

static int failure(const Instance *it, const char *message)
{
    if (it->callbacks.log) it->callbacks.log(it->callbacks.environment, it->name, FAILED, "logStatusError", message);
    return FAILED;
}

/* Set the outputs to those of the next sample, and leave the state as it is. */
static void look_ahead(Instance *it)
{
    it->spare = it->now.state;
    ${name}_step(&it->spare, it->now.values, it->now.values + INPUTS);
}

EXPORTED const char *FMI(fmi2GetTypesPlatform)(void) { return "default"; }
EXPORTED const char *FMI(fmi2GetVersion)(void) { return "2.0"; }

EXPORTED int FMI(fmi2Reset)(Instance *it)
{
    memset(&it->now, 0, sizeof it->now);
    ${name}_init(&it->now.state);
    return OK;
}

EXPORTED Instance *FMI(fmi2Instantiate)(const char *name, int type, const char *guid, const char *resources,
                                        const Callbacks *callbacks, int visible, int logs)
{
    Instance *it;
    (void)resources, (void)visible, (void)logs;
    if (type != CO_SIMULATION || !name || !guid || strcmp(guid, GUID)) return NULL;
    if (!(it = calloc(1, sizeof *it + strlen(name) + 1))) return NULL;
    strcpy(it->name, name);
    if (callbacks) it->callbacks = *callbacks;
    FMI(fmi2Reset)(it);
    return it;
}

EXPORTED void FMI(fmi2FreeInstance)(Instance *it) { free(it); }

EXPORTED int FMI(fmi2SetupExperiment)(Instance *it, int has_tolerance, double tolerance, double start, int has_stop,
                                      double stop)
{
    (void)has_tolerance, (void)tolerance, (void)has_stop, (void)stop;
    it->now.start = start;
    return OK;
}

EXPORTED int FMI(fmi2GetReal)(Instance *it, const unsigned *references, size_t count, double *values)
{
    if (!it->now.samples) look_ahead(it);
    for (size_t i = 0; i < count; i++) {
        if (references[i] >= VARIABLES) return failure(it, "there is no such variable");
        values[i] = it->now.values[references[i]];
    }
    return OK;
}

EXPORTED int FMI(fmi2SetReal)(Instance *it, const unsigned *references, size_t count, const double *values)
{
    for (size_t i = 0; i < count; i++) {
        if ((double)references[i] >= INPUTS) return failure(it, "only an input can be set");
        it->now.values[references[i]] = values[i];
    }
    return OK;
}

/* Run the samples whose times lie from the step's start to just before its end, with the inputs held. */
EXPORTED int FMI(fmi2DoStep)(Instance *it, double time, double step, int is_final)
{
    const double end = (time + step - it->now.start) / PERIOD;
    (void)is_final;
    for (; it->now.samples < end - SLACK; it->now.samples++)
        ${name}_step(&it->now.state, it->now.values, it->now.values + INPUTS);
    if (!HAS_FEEDTHROUGH && it->now.samples < end + SLACK) look_ahead(it);
    for (int i = INPUTS; i < VARIABLES; i++)
        if (!isfinite(it->now.values[i])) return failure(it, "an output has become NaN or infinite");
    return OK;
}

EXPORTED int FMI(fmi2GetFMUstate)(Instance *it, Memory **memory)
{
    if (!*memory && !(*memory = malloc(sizeof **memory))) return failure(it, "there is no memory for a state");
    **memory = it->now;
    return OK;
}

EXPORTED int FMI(fmi2SetFMUstate)(Instance *it, const Memory *memory)
{
    it->now = *memory;
    return OK;
}

EXPORTED int FMI(fmi2FreeFMUstate)(Instance *it, Memory **memory)
{
    (void)it;
    free(*memory);
    *memory = NULL;
    return OK;
}

""")

_ACCESS = "const unsigned *references, size_t count, void *values"
_IDLE = {
    "SetDebugLogging": ("int logs, size_t count, const void *categories", "OK"),
    **dict.fromkeys(["EnterInitializationMode", "ExitInitializationMode", "Terminate"], ("", "OK")),
    **{
        verb + kind: (_ACCESS, 'count ? failure(it, "every variable is real") : OK')
        for verb in ("Get", "Set")
        for kind in ("Integer", "Boolean", "String")
    },
    **{
        f"Get{kind}Status": ("int kind, void *value", "DISCARD")
        for kind in ("", "Real", "Integer", "Boolean", "String")
    },
}
"""The functions with nothing to do: their other parameters, and their results."""

_UNSUPPORTED = {
    "CancelStep": "",
    "SerializedFMUstateSize": "void *memory, size_t *size",
    "SerializeFMUstate": "void *memory, char *bytes, size_t size",
    "DeSerializeFMUstate": "const char *bytes, size_t size, void *memory",
    "GetDirectionalDerivative": "void *unknowns, size_t m, void *knowns, size_t n, void *seed, void *result",
    "SetRealInputDerivatives": "void *references, size_t count, void *orders, void *values",
    "GetRealOutputDerivatives": "void *references, size_t count, void *orders, void *values",
}


def interface(name: str, guid: str, period: float, has_feedthrough: bool) -> str:
    """The C source for the model of this name, whose samples are `period` seconds apart."""
    fields = {"macro": name.upper(), "guid": guid, "period": repr(period), "has_feedthrough": int(has_feedthrough)}
    refusals = {function: (given, 'failure(it, "this is not supported")') for function, given in _UNSUPPORTED.items()}
    others = []
    for function, (given, result) in (_IDLE | refusals).items():
        parameters = ["Instance *it", *filter(None, given.split(", "))]
        unused = ", ".join(f"(void){parameter.split()[-1].lstrip('*')}" for parameter in parameters)
        others.append(
            f"EXPORTED int FMI(fmi2{function})({', '.join(parameters)})\n{{\n    {unused};\n    return {result};\n}}\n"
        )
    return _INTERFACE.substitute(name=name, **fields) + "\n".join(others)
