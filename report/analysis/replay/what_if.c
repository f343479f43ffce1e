#include "report/analysis/replay/what_if.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "report/analysis/replay/smallest.h"
#include "report/base/processors.h"

/* A smaller gain is not worth a changed setting: a twentieth, and 64 MiB. */
#define GAIN_SHARE 20
#define LEAST_GAIN (64 * MIB)
/* An earlier candidate keeps its place against one that is less than a hundredth better. */
#define NEAR_TIE_SHARE 100
#define MOST_THREADS 8

#define FRACTION_IS_A_SETTING TORCH_VERSION(2, 10)
#define TIES_GO_BY_AGE TORCH_VERSION(2, 13)

/* Each replaces the recorded settings, in the order of preference. */
static const struct {
    const char *text;
    bool needs_fraction;
} usual_settings[] = {
    {"expandable_segments:False", false},  {"expandable_segments:True", false},
    {"max_split_size_mb:128", false},      {"max_split_size_mb:512", false},
    {"roundup_power2_divisions:4", false}, {"garbage_collection_threshold:0.8", true},
};

/* Job 0 checks the model, and each other one is a prediction. */
struct jobs {
    struct what_if *what_if;
    const struct requests *requests;
    enum tie_rule ties;
    bool died, find_smallest;
    ARRAY(struct prediction *) predictions;
    atomic_size_t next;
};

static struct replay_outcome check_model(const struct requests *requests, enum tie_rule ties)
{
    struct replay_plan plan = {
        .checks = true, .device_bytes = requests->device_bytes, .ties = ties};
    return replay(requests, &plan);
}

/* A snapshot does not name its PyTorch, so the rule that explains more of it wins. */
static enum tie_rule choose_ties(const struct requests *requests, unsigned long version)
{
    enum tie_rule by_address =
        requests->address_trend > 0 ? TIES_BY_RISING_ADDRESS : TIES_BY_FALLING_ADDRESS;
    if (version)
        return version >= TIES_GO_BY_AGE ? TIES_BY_AGE : by_address;
    return check_model(requests, TIES_BY_AGE).allocations >
                   check_model(requests, by_address).allocations
               ? TIES_BY_AGE
               : by_address;
}

static void predict(const struct jobs *jobs, struct prediction *prediction)
{
    struct replay_plan plan = {.device_bytes = requests_room(jobs->requests), .ties = jobs->ties};
    if (prediction != &jobs->what_if->recorded)
        plan.settings = &prediction->settings;
    prediction->outcome = replay(jobs->requests, &plan);
    if (jobs->find_smallest && !(prediction->usual && !prediction->asked))
        prediction->smallest_memory = smallest_memory(jobs->requests, plan, jobs->died);
}

static void *work(void *context)
{
    struct jobs *jobs = context;
    for (size_t job = 0; (job = atomic_fetch_add(&jobs->next, 1)) <= jobs->predictions.count;) {
        if (job)
            predict(jobs, jobs->predictions.items[job - 1]);
        else
            jobs->what_if->check = check_model(jobs->requests, jobs->ties);
    }
    return NULL;
}

static void run_jobs(struct jobs *jobs)
{
    /* With a thread for each, three jobs on two processors take the time of one and a half. */
    size_t wanted = spare_processors() ? MOST_THREADS : 0;
    if (jobs->requests->log.order.count < 2 && !jobs->find_smallest)
        wanted = 0;
    pthread_t threads[MOST_THREADS];
    size_t started = 0;
    while (started < wanted && started < jobs->predictions.count &&
           !pthread_create(&threads[started], NULL, work, jobs))
        started++;
    work(jobs);
    while (started)
        pthread_join(threads[--started], NULL);
}

/* Returns NULL for a text that does not parse. */
static struct prediction *add_prediction(struct what_if *what_if, const struct requests *requests,
                                         const char *text, bool asked)
{
    struct settings settings = settings_default();
    struct error error;
    if (!settings_parse(&settings, text, &error))
        return NULL;
    if (settings.memory_fraction >= 1)
        settings.memory_fraction = requests_settings(requests)->memory_fraction;
    if (!asked && settings_equal(&settings, requests_settings(requests)))
        return NULL;
    ARRAY_FOREACH (known, &what_if->predictions)
        if (!asked && settings_equal(&settings, &known->settings))
            return known;
    struct prediction *prediction = ARRAY_PUSH(&what_if->predictions);
    *prediction =
        (struct prediction){.setting = xstrdup(text), .settings = settings, .asked = asked};
    if (settings.async_backend)
        prediction->caveat = "cudaMallocAsync is not modelled, so this is the native backend's";
    else if (settings.expandable && requests->has_own_pages)
        prediction->caveat = "a pool that maps its own pages cannot use expandable segments";
    else if (settings.collection_threshold > 0 && settings.memory_fraction >= 1)
        prediction->caveat = "the threshold acts only with per_process_memory_fraction";
    else if (settings.memory_fraction < 1 && requests->device_bytes == UNLIMITED_MEMORY)
        prediction->caveat = "the GPU's size is unknown, so the fraction is left out";
    return prediction;
}

static void add_predictions(struct what_if *what_if, const struct device_report *device,
                            const struct requests *requests)
{
    for (size_t i = 0; i < device->request->what_if_count; i++)
        add_prediction(what_if, requests, device->request->what_if[i], true);
    bool has_fraction = requests_settings(requests)->memory_fraction < 1;
    for (size_t i = 0; i < COUNT_OF(usual_settings); i++) {
        if (usual_settings[i].needs_fraction && !has_fraction)
            continue;
        struct prediction *usual = add_prediction(what_if, requests, usual_settings[i].text, false);
        if (usual)
            usual->usual = true;
    }
}

/* A limit on splitting changes nothing where no segment reaches it. */
static bool acts_as_recorded(const struct prediction *prediction, const struct requests *requests)
{
    struct settings unlimited = prediction->settings;
    unlimited.max_split = SPLIT_ALWAYS;
    uint64_t largest = settings_round(&unlimited, requests->largest_request);
    return !prediction->asked && requests->settings.count == 1 && !unlimited.expandable &&
           settings_equal(&unlimited, requests_settings(requests)) &&
           unlimited.large_segment < prediction->settings.max_split &&
           settings_segment(&unlimited, largest) < prediction->settings.max_split;
}

/* With nothing missing and no shortage, a check that passes is the recorded settings' replay. */
static bool check_stands_for_recorded(const struct jobs *jobs)
{
    const struct requests *requests = jobs->requests;
    return !requests->starts_late && !requests->has_gap && !requests->shortages &&
           !jobs->find_smallest;
}

static void replay_all(struct jobs *jobs)
{
    struct what_if *what_if = jobs->what_if;
    if (!check_stands_for_recorded(jobs))
        *ARRAY_PUSH(&jobs->predictions) = &what_if->recorded;
    ARRAY_FOREACH (prediction, &what_if->predictions)
        if (!acts_as_recorded(prediction, jobs->requests))
            *ARRAY_PUSH(&jobs->predictions) = prediction;
    run_jobs(jobs);
    if (check_stands_for_recorded(jobs)) {
        what_if->recorded.outcome = what_if->check;
        if (what_if->check.stopped)
            predict(jobs, &what_if->recorded);
    }
    ARRAY_FOREACH (prediction, &what_if->predictions)
        if (acts_as_recorded(prediction, jobs->requests))
            prediction->outcome = what_if->recorded.outcome;
    ARRAY_FREE(&jobs->predictions);
}

static void replay_pool_rules(const struct jobs *jobs)
{
    for (enum pool_rule rule = POOLS_SHARED; rule < POOL_RULE_COUNT; rule++) {
        struct replay_plan plan = {
            .device_bytes = jobs->requests->device_bytes, .ties = jobs->ties, .pools = rule};
        struct replay_outcome outcome = replay(jobs->requests, &plan);
        jobs->what_if->pool_peaks[rule] = outcome.stopped ? 0 : outcome.peak_reserved;
    }
}

static bool gains(const struct prediction *prediction, const struct what_if *what_if,
                  const struct requests *requests, bool died)
{
    const struct replay_outcome *with = &prediction->outcome, *without = &what_if->recorded.outcome;
    /* A replay that joins in mid-run starts from a tidier cache than the real one. That flatters
     * every setting but expandable segments, which can give back all but parts of pages. */
    bool tidier = (requests->starts_late || requests->has_gap) && prediction->settings.expandable;
    if (died)
        return prediction_passes(prediction) && (tidier || !prediction_passes(&what_if->recorded));
    uint64_t real_peak = requests->most_reserved;
    if (with->stopped || without->stopped || with->flushes > without->flushes)
        return false;
    uint64_t peak = MIN(without->peak_reserved, real_peak);
    uint64_t least = peak / GAIN_SHARE > LEAST_GAIN ? peak / GAIN_SHARE : LEAST_GAIN;
    return with->peak_reserved + least <= peak ||
           (without->flushes > 1 && with->flushes <= without->flushes / 2);
}

static bool beats(const struct replay_outcome *rival, const struct replay_outcome *best, bool died)
{
    uint64_t near = best->peak_reserved / NEAR_TIE_SHARE;
    if (died)
        return rival->room_after > best->room_after + near;
    if (rival->flushes != best->flushes)
        return rival->flushes < best->flushes;
    return rival->peak_reserved + near < best->peak_reserved;
}

static const struct prediction *choose(const struct what_if *what_if,
                                       const struct requests *requests, bool died)
{
    const struct prediction *best = NULL;
    ARRAY_FOREACH (prediction, &what_if->predictions)
        if (prediction->usual && !(prediction->settings.expandable && requests->has_own_pages) &&
            gains(prediction, what_if, requests, died) &&
            (!best || beats(&prediction->outcome, &best->outcome, died)))
            best = prediction;
    return best;
}

/* Every PyTorch reads PYTORCH_CUDA_ALLOC_CONF, and it wins over the newer PYTORCH_ALLOC_CONF. */
static void recommend(struct what_if *what_if, const struct device_report *device,
                      const struct requests *requests, bool died)
{
    what_if->rescue = choose(what_if, requests, true);
    what_if->best = died ? what_if->rescue : choose(what_if, requests, false);
    if (!what_if->best)
        return;
    struct settings settings = what_if->best->settings;
    /* A server sets a fraction of its own, for each run. */
    if (run_torch_version(&device->source->run) < FRACTION_IS_A_SETTING ||
        device->model.evidence & SEEN_SERVER)
        settings.memory_fraction = 1;
    AUTO_FREE char *text = settings_text(&settings);
    what_if->paste =
        xasprintf("export PYTORCH_CUDA_ALLOC_CONF=%s", *text ? text : usual_settings[0].text);
    if (settings.expandable && requests->shares_memory)
        what_if->warning = "This process shares tensors with another. With expandable segments "
                           "that needs pidfd_getfd, which many containers forbid: test it first.";
}

static const char *why_estimated(const struct what_if *what_if, const struct requests *requests,
                                 bool died)
{
    uint64_t replayed = what_if->recorded.outcome.peak_reserved, real = requests->most_reserved;
    if (requests->has_gap)
        return "the trace lacks the middle of the run";
    if (requests->starts_late)
        return "the recording starts in mid-run";
    if (what_if->check.stopped)
        return "the model differs from this run's allocator";
    if (what_if->recorded.outcome.stopped || (died && prediction_passes(&what_if->recorded)) ||
        distance(replayed, real) > real / NEAR_TIE_SHARE)
        return "replay misjudges when this GPU is full";
    return NULL;
}

void what_if_init(struct what_if *what_if, const struct device_report *device,
                  struct requests *requests, bool died)
{
    *what_if = (struct what_if){.why_not = requests->why_not,
                                .allocations = requests->allocations,
                                .outside = requests->most_outside,
                                .has_own_pages = requests->has_own_pages};
    what_if->recorded.settings = *requests_settings(requests);
    what_if->recorded.setting = settings_text(&what_if->recorded.settings);
    if (!what_if->why_not && requests->starts_late && !requests->allocations &&
        !requests->shortages)
        what_if->why_not = "it has no events";
    if (what_if->why_not)
        return;
    add_predictions(what_if, device, requests);
    struct jobs jobs = {.what_if = what_if,
                        .requests = requests,
                        .ties = choose_ties(requests, run_torch_version(&device->source->run)),
                        .died = died,
                        .find_smallest = device->request->what_if_count > 0};
    replay_all(&jobs);
    if (requests->has_private_pools)
        replay_pool_rules(&jobs);
    bool unreadable = what_if->check.unreadable || what_if->recorded.outcome.unreadable;
    ARRAY_FOREACH (prediction, &what_if->predictions)
        unreadable |= prediction->outcome.unreadable;
    if (unreadable) {
        what_if->why_not = "a temporary file could not be read";
        return;
    }
    what_if->why_estimated = why_estimated(what_if, requests, died);
    recommend(what_if, device, requests, died);
    what_if->none_helps = died && !what_if->best && !prediction_passes(&what_if->recorded);
    if (died || device->request->target.bytes || device->model.evidence & SEEN_SERVER) {
        what_if->ties = jobs.ties;
        what_if->requests = memcpy(xcalloc(1, sizeof *requests), requests, sizeof *requests);
        memset(requests, 0, sizeof *requests);
    }
}

struct replay_outcome what_if_on_device(const struct what_if *what_if, uint64_t device_bytes,
                                        bool expandable)
{
    struct settings settings = what_if->recorded.settings;
    settings.expandable = true;
    struct replay_plan plan = {.settings = expandable ? &settings : NULL,
                               .device_bytes = device_bytes,
                               .ties = what_if->ties};
    return replay(what_if->requests, &plan);
}

void what_if_deinit(struct what_if *what_if)
{
    if (what_if->requests) {
        request_log_deinit(&what_if->requests->log);
        ARRAY_FREE(&what_if->requests->settings);
        free(what_if->requests);
    }
    ARRAY_FOREACH (prediction, &what_if->predictions)
        free(prediction->setting);
    ARRAY_FREE(&what_if->predictions);
    free(what_if->recorded.setting);
    free(what_if->paste);
}
