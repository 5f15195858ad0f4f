"""Lock-free distribution of one CPU launch among threads. These functions are compiled, and run without the GIL.

Most launches take tens of microseconds, less than it takes to wake a thread. Workers therefore poll the queue for a
short time after each job, and claim chunks of the next job with atomic instructions.

The queue and a job are arrays of int64 words, passed by address. A job is a header followed by one record per stage.
"""

# Words of the queue. UNCLAIMED packs the range of unclaimed chunks as first * RANGE_SCALE + end.
IS_LOCKED, JOB, UNCLAIMED, FINISHED_COUNT, STATUS = range(5)
QUEUE_WORDS = 8
RANGE_SCALE = 1 << 32

# Words of a job's header.
JOB_WORDS, STAGE_COUNT, IMAGE_COUNT, BAND_COUNT, CHUNK_COUNT, HEADER_WORDS = range(6)
# Words of a stage record. FUNCTION is the address of `run_band(record, image, band) -> status`.
FUNCTION, RECORD_WORDS, PLANES_PER_IMAGE, ROWS_PER_BAND, ROW_COUNT, COLUMN_COUNT, FIRST_ARGUMENT = range(7)

# Bits of a status.
INDEX_ERROR, LAYOUT_ERROR = 1, 2

MAX_IDLE_POLLS = 10_000
"""0.1 to 0.5 ms, depending on the processor."""
MAX_CHUNKS_PER_POLL = 1000
"""`poll_queue` returns at least this often, so that its caller can measure contention."""


# `cpu_compiler.py` implements these five functions as LLVM instructions.
def load_word(address: int, index: int) -> int:
    """Atomically load word `index` of the array at `address`."""
    raise NotImplementedError


def store_word(address: int, index: int, value: int) -> None:
    """Atomically store word `index`."""
    raise NotImplementedError


def compare_and_swap(address: int, index: int, expected: int, value: int) -> bool:
    """Atomically store `value` in word `index` if it holds `expected`. Returns whether it did."""
    raise NotImplementedError


def call_function(function: int, first: int, second: int, third: int) -> int:
    """Call the C function at the address `function`."""
    raise NotImplementedError


def pause_processor() -> None:
    """Hint to the processor that this is a spin-wait loop."""
    raise NotImplementedError


def _run_chunk(job: int, chunk: int) -> int:
    band_count, chunk_count, status = load_word(job, BAND_COUNT), load_word(job, CHUNK_COUNT), 0
    total = load_word(job, IMAGE_COUNT) * band_count
    for index in range(total * chunk // chunk_count, total * (chunk + 1) // chunk_count):
        record = job + 8 * HEADER_WORDS
        for _ in range(load_word(job, STAGE_COUNT)):
            status |= call_function(load_word(record, FUNCTION), record, index // band_count, index % band_count)
            record += 8 * load_word(record, RECORD_WORDS)
    return status


def _claim_and_run_chunk(queue: int, from_front: bool) -> bool:
    """Return whether a chunk was available. The caller claims from the front, so each core keeps its image rows."""
    unclaimed = load_word(queue, UNCLAIMED)
    first, end = unclaimed // RANGE_SCALE, unclaimed % RANGE_SCALE
    if first >= end:
        return False
    if compare_and_swap(queue, UNCLAIMED, unclaimed, unclaimed + RANGE_SCALE if from_front else unclaimed - 1):
        status = _run_chunk(load_word(queue, JOB), first if from_front else end - 1)
        if status:
            store_word(queue, STATUS, status)
        finished_count = load_word(queue, FINISHED_COUNT)
        while not compare_and_swap(queue, FINISHED_COUNT, finished_count, finished_count + 1):
            finished_count = load_word(queue, FINISHED_COUNT)
    return True


def _run_job(queue: int, job: int) -> int:
    """Run all chunks of `job` and return its status. The workers take part, unless another caller holds the queue."""
    chunk_count, status = load_word(job, CHUNK_COUNT), 0
    if chunk_count == 1 or queue == 0 or not compare_and_swap(queue, IS_LOCKED, 0, 1):
        for chunk in range(chunk_count):
            status |= _run_chunk(job, chunk)
        return status
    store_word(queue, JOB, job)
    store_word(queue, FINISHED_COUNT, 0)
    store_word(queue, STATUS, 0)
    store_word(queue, UNCLAIMED, chunk_count)
    while load_word(queue, FINISHED_COUNT) < chunk_count:
        if not _claim_and_run_chunk(queue, True):
            pause_processor()
    status = load_word(queue, STATUS)
    store_word(queue, IS_LOCKED, 0)
    return status


def run_jobs(queue: int, job: int, job_count: int) -> int:
    """Run consecutive jobs in order, and return their combined status. If `queue` is 0, no workers take part."""
    status = 0
    for _ in range(job_count):
        status |= _run_job(queue, job)
        job += 8 * load_word(job, JOB_WORDS)
    return status


def _run_chunks_until_idle(queue: int) -> int:
    for _ in range(MAX_CHUNKS_PER_POLL):
        idle_polls = 0
        while not _claim_and_run_chunk(queue, False):
            idle_polls += 1
            if idle_polls == MAX_IDLE_POLLS:
                return 1
            pause_processor()
    return 0


def poll_queue(queue: int, clock_gettime: int, clock_id: int, end_time: int) -> int:
    """Run chunks as they appear. Returns 1 after MAX_IDLE_POLLS without one, and 0 after MAX_CHUNKS_PER_POLL.

    Unless the address `clock_gettime` is 0, the timespec at `end_time` receives the time of the return. A clock read
    in Python would include the wait for the GIL.
    """
    is_idle = _run_chunks_until_idle(queue)
    if clock_gettime:
        call_function(clock_gettime, clock_id, end_time, 0)
    return is_idle
