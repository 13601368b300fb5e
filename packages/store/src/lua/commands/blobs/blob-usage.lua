-- In:  the subject, and the id of the caller's store
-- Out: {what its blobs take, its quota, how many workers have that store, how many there are, how many have another}
-- @include prelude pools blob-storage subject-bounds
return {total_in(BLOB_BYTES, ARGV[1]), subject_bound(ARGV[1], 'blobBytes'), workers_with_store(ARGV[2])}
