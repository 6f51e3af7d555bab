# The values that repair.cu.j2 needs. An algorithm extends this, and makes the first three its own.
derived:
  height: 128
  width: 128
  parts: 1
  most_one_by_one: (height + width) * parts * parts // 12
  slab_words: 3 * 3 * (height + width) * 16
  state_words: 12 + height + width + 3 * max(most_one_by_one, 8)
