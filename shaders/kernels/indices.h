// Reads an index of 4 or 8 bytes along an axis of `size`, and gives the position that it names. A
// negative index counts from the end. For one that is out of bounds, this gives -1.
FUNCTION idx load_index(address base, idx at, i32 bytes, idx size) {
    i64 index;
    if (bytes == 8) index = load_i64(base, at); else index = i64(load_i32(base, at));
    if (index < -i64(size) || index >= i64(size)) return idx(-1);
    return idx(index) < 0 ? idx(index) + size : idx(index);
}
