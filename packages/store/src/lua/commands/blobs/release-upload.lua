-- Lets go of some of the blobs that an upload holds.
-- In:  the subject and the upload's id
-- Out: 1 if there may be more
-- @include blob-uploads
local AT_ONCE = 1000
return release_upload(upload_holder(ARGV[1], ARGV[2]), AT_ONCE) == AT_ONCE and 1 or 0
