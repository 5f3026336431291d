/* Start-up and measurement on QEMU's RISC-V machine `virt`. Files and the console are the host's,
 * through semihosting. */
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

/* The registers of the machine need Zicsr, which the flags for the rest of the code do not name. */
#define WITH_ZICSR(text) ".option push\n.option arch, +zicsr\n" text "\n.option pop"
#define READ_REGISTER(name, value) __asm__ volatile(WITH_ZICSR("csrr %0, " name) : "=r"(value))

enum { kKnownLoops = 50000 };
static const uint32_t kPaint = 0xC5A3E196;

extern uint32_t __heap_end[]; /* where the stack ends too */

int main(void);

static uint64_t first, elapsed;

static uint64_t retired(void) {
  uint32_t high, low, again;
  // NOLINTNEXTLINE(bugprone-infinite-loop): the assembly writes both
  do {
    READ_REGISTER("minstreth", high);
    READ_REGISTER("minstret", low);
    READ_REGISTER("minstreth", again);
  } while (high != again);
  return (uint64_t)high << 32 | low;
}

__attribute__((noipa)) void tenon_start(void) { first = retired(); }

__attribute__((noipa)) int tenon_stop(int code) {
  elapsed = retired() - first;
  return code;
}

__attribute__((noipa)) static void run_loop(uint32_t count) {
  tenon_start();
  __asm__ volatile("1: addi %0, %0, -1\n bnez %0, 1b" : "+r"(count));
  tenon_stop(0);
}

static void stop_with(const char* message) {
  puts(message);
  _exit(1);
}

/* Gives the instructions between tenon_start and tenon_stop, and the stack that `run` took. */
int tenon_measure(int (*run)(void), uint64_t* figures) {
  run_loop(1);
  const uint64_t overhead = elapsed - 2;
  run_loop(kKnownLoops);
  if (elapsed - overhead != 2 * kKnownLoops)
    stop_with("the emulator miscounted a loop of known length");

  uint32_t* top;
  __asm__ volatile("mv %0, sp" : "=r"(top));
  volatile uint32_t* word = __heap_end;
  while (word < top) *word++ = kPaint;
  const int code = run();
  for (word = __heap_end; word < top && *word == kPaint;) ++word;
  if (word == __heap_end) stop_with("the program overflowed the board's 1 MiB of stack");
  figures[0] = elapsed > overhead ? elapsed - overhead : 0;
  figures[1] = (uint64_t)(top - word) * 4;
  return code;
}

__attribute__((used)) static void report_fault(void) {
  uint32_t cause;
  READ_REGISTER("mcause", cause);
  printf("the processor faulted, with mcause = %lu\n", (unsigned long)cause);
  _exit(1);
}

/* The stack may be what is at fault. */
__attribute__((naked, used, aligned(4))) static void on_fault(void) {
  __asm__("la sp, tenon_stack_top\n j report_fault");
}

__attribute__((used)) static void start(void) { _exit(main()); }

/* 0x2200 in mstatus turns on the vector and floating-point units, where there are any. */
__attribute__((naked, section(".tenon_reset"))) void tenon_board_reset(void) {
  __asm__(
      WITH_ZICSR("la sp, tenon_stack_top\n la tp, tenon_thread_data\n"
                 "la t0, on_fault\n csrw mtvec, t0\n"
                 "li t0, 0x2200\n csrs mstatus, t0\n j start"));
}
