/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The port's sleeping reader/writer lock. */
#ifndef ARC_RWLOCK_H
#define ARC_RWLOCK_H

#include <pthread.h>

typedef pthread_rwlock_t arc_rwlock;

#define arc_rwlock_init(lock) pthread_rwlock_init(lock, NULL)
#define arc_read_lock(lock) pthread_rwlock_rdlock(lock)
#define arc_read_trylock(lock) (pthread_rwlock_tryrdlock(lock) == 0)
#define arc_read_unlock(lock) pthread_rwlock_unlock(lock)
#define arc_write_lock(lock) pthread_rwlock_wrlock(lock)
#define arc_write_trylock(lock) (pthread_rwlock_trywrlock(lock) == 0)
#define arc_write_unlock(lock) pthread_rwlock_unlock(lock)

#endif
