/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Go's stacks, and the sleeps of its threads: for want of work, or for one of the runtime's own locks. */
#pragma once

#include "stacks.h"

/* From a frame pointer: the slot to which its function spills its first argument. */
#define GO_FIRST_ARGUMENT 16

static __always_inline bool find_first_go_frame(struct reader *reader, struct task_struct *task, __u64 unused)
{
	struct registers registers;

	/* Or clang's callers pass nothing for it, which the verifier refuses. */
	barrier_var(unused);
	read_registers(&registers, registers_of(task));
	reader->sp = registers.sp;
	reader->fp = registers.fp;
	return true;
}

DEFINE_STEP(leave_go_frame)
{
	struct frame_link link = reader->fp ? link_at(task, reader->fp) : (struct frame_link){};

	if (!link.return_address)
		return true;
	add_frame(reader, index, link.return_address, 0);
	reader->fp = link.fp;
	return false;
}

DEFINE_STACK_ID(go, 4)

/* `seen->word` is 0 for a sleep that is no futex wait. */
static __always_inline void look_at_go(struct sighting *seen, const struct runtime *runtime,
				       struct task_struct *task)
{
	const struct go_layout *go = &runtime->go;
	struct registers at;
	struct frame_link link;

	read_registers(&at, registers_of(task));
	if (!lies_in(&go->futex, at.ip) && !lies_in(&go->usleep, at.ip))
		return;
	seen->sort = IN_GO_SCHEDULER;
	if (!seen->word)
		return;
	/* From Go 1.24 a waiter sleeps one call deeper, on a word of its own. */
	link = link_at(task, at.fp);
	if (lies_in(&go->lock, link.return_address)) {
		seen->lock = seen->word;
	} else {
		link = link_at(task, link.fp);
		if (lies_in(&go->lock, link.return_address))
			seen->lock = word_at(task, link.fp + GO_FIRST_ARGUMENT);
	}
	if (!seen->lock)
		return;
	seen->sort = IN_GO_RUNTIME_LOCK;
	seen->place = at.sp;
}
