/* The least that starts C on a Cortex-M4. Output and the exit status go through semihosting. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define COPROCESSOR_ACCESS (*(volatile uint32_t*)0xE000ED88)

extern char data_image[], data_start[], data_end[], bss_start[], end[], stack_top[];

void initialise_monitor_handles(void);
int main(void);

void reset(void) {
  COPROCESSOR_ACCESS |= 0xFU << 20; /* the FPU */
  __asm__ volatile("dsb\n isb" : : : "memory");
  memcpy(data_start, data_image, (size_t)(data_end - data_start));
  memset(bss_start, 0, (size_t)(end - bss_start));
  initialise_monitor_handles();
  const int status = main();
  fflush(stdout);
  _exit(status);
}

static void fault(void) { _exit(2); }

__attribute__((section(".vectors"), used)) static const struct {
  char* stack;
  void (*handlers[3])(void);
} kVectors = {stack_top, {reset, fault, fault}};
