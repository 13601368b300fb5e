-- A write that changes nothing of note, so that a WAIT after it covers every earlier one.
redis.call('HSET', STATE, 'markedAt', digits(now))
