"""Reading the shards of earlier formats, with a file for each.

An old shard is translated as it is read and is never edited, so a read-only store opens and no
migration can be left half done. Compaction writes its cases in today's format.
"""
