/* A DRAFT: this header makes no promise, and may change in any release.
 *
 * Events by which a host that reads and writes files of its own keeps them apart from tenon's.
 * Their text is a path. They come at the start of tenon_compile and of tenon_program_save, and if
 * the listener then calls tenon_context_cancel, that call fails before it writes anything. */
#ifndef TENON_DRAFT_FILE_EVENTS_H
#define TENON_DRAFT_FILE_EVENTS_H

enum {
  TENON_EVENT_READS = 1001, /* the program, a pipeline, a plugin, or a file that an option names */
  TENON_EVENT_WRITES = 1002 /* a file of the artifact, or one that an option names */
};

#endif
