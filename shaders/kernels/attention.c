// Attention that never stores the scores. A work group of 16 by 16 threads takes TILE queries and
// TILE_COLUMNS columns of the result, and loops over the keys, TILE at a time. For each such tile it
// multiplies the queries by the keys, turns the scores into weights, and multiplies those by the
// values. Both products go through shared memory in steps of STEP, so heads may have any size.
//
// The softmax is online: the weights are relative to the greatest score so far, and the sums are
// rescaled whenever that rises.
//
// The walk is over the batch, with positions in the result, the query, the key, the value and the mask.
// Each of those has a pair of strides: between its rows, and between its columns.

#define EACH(name, count) UNROLL for (i32 name = 0; name < (count); name++)
#define MINUS_INFINITY float_from_bits(0xff800000u)
#define ELEMENT(operand, strides, row, column) (at[operand] + (row) * strides[0] + (column) * strides[1])

// A thread has four neighbouring queries, four neighbouring keys, and columns in runs of four that
// start 64 apart.
#define OWN_COLUMNS (TILE_COLUMNS / 16)
#define OWN_COLUMN(number) ((number) / 4 * 64 + 4 * across + (number) % 4)
// The padding avoids bank conflicts between the rows of a shared array.
#define PITCH (TILE + 4)

// In turn: a step of the queries and of the keys; each thread's part of a statistic of its queries; and
// a step of the values.
SHARED f32 staged[2 * STEP * PITCH];
// For each key of the tile, its weight for each query.
SHARED f32 weights[TILE * PITCH];

// Reduces each of four `values` over the 16 threads that have the same queries.
#define JOIN_ACROSS(values, join) \
    EACH(row, 4) staged[across * PITCH + 4 * down + row] = values[row]; \
    BARRIER(); \
    EACH(row, 4) { \
        values[row] = staged[4 * down + row]; \
        EACH(other, 15) { \
            f32 theirs = staged[(other + 1) * PITCH + 4 * down + row]; \
            values[row] = join(values[row], theirs); \
        } \
    } \
    BARRIER();
// The maximum need not propagate NaN, since a NaN makes the sums NaN in any case.
#define GREATER(a, b) (b > a ? b : a)
#define SUM(a, b) (a + b)

KERNEL {
    idx first_query = GROUP_X * TILE, first_column = GROUP_Y * TILE_COLUMNS;
    idx keys = IS_CAUSAL ? min(args.keys, first_query + TILE) : args.keys;
    i32 across = LOCAL_X % 16, down = LOCAL_X / 16;
    POSITIONS(at, 5, GROUP_Z, 0)

    f32 sums[4 * OWN_COLUMNS], greatest[4], totals[4];
    EACH(sum, 4 * OWN_COLUMNS) sums[sum] = 0.0f;
    EACH(row, 4) {
        greatest[row] = MINUS_INFINITY;
        totals[row] = 0.0f;
    }

    for (idx first_key = 0; first_key < keys; first_key += TILE) {
        // Queries and keys beyond the last are clamped to it, and their scores are never used.
        f32 scores[16];
        EACH(score, 16) scores[score] = 0.0f;
        for (idx first_term = 0; first_term < args.depth; first_term += STEP) {
            idx term = first_term + across;
            EACH(slot, 4) {
                i32 line = down + 16 * slot;
                f32 of_query = 0.0f, of_key = 0.0f;
                if (term < args.depth) {
                    idx query = min(first_query + line, args.queries - 1), key = min(first_key + line, keys - 1);
                    of_query = LOAD_0(args.query, ELEMENT(1, args.query_strides, query, term));
                    of_key = LOAD_0(args.key, ELEMENT(2, args.key_strides, key, term));
                }
                staged[across * PITCH + line] = of_query * args.scale;
                staged[(STEP + across) * PITCH + line] = of_key;
            }
            BARRIER();
            EACH(inner, STEP) {
                f32 left[4], right[4];
                EACH(row, 4) left[row] = staged[inner * PITCH + 4 * down + row];
                EACH(own, 4) right[own] = staged[(STEP + inner) * PITCH + 4 * across + own];
                EACH(row, 4) EACH(own, 4) scores[4 * row + own] += left[row] * right[own];
            }
            BARRIER();
        }

        f32 raised[4];
        EACH(row, 4) {
            idx query = min(first_query + 4 * down + row, args.queries - 1);
            raised[row] = greatest[row];
            EACH(own, 4) {
                idx key = first_key + 4 * across + own;
                f32 score = scores[4 * row + own];
                if (key >= keys || (IS_CAUSAL && key > query)) {
                    score = MINUS_INFINITY;
                } else if (HAS_ADDITIVE_MASK) {
                    score += LOAD_0(args.mask, ELEMENT(4, args.mask_strides, query, key));
                } else if (HAS_BOOL_MASK) {
                    score += load_bool(args.mask, ELEMENT(4, args.mask_strides, query, key)) != 0 ? 0.0f : MINUS_INFINITY;
                }
                scores[4 * row + own] = score;
                raised[row] = GREATER(raised[row], score);
            }
        }
        JOIN_ACROSS(raised, GREATER)
        EACH(row, 4) {
            // While a query has seen no key, any finite shift leaves its weights at zero.
            f32 shift = raised[row] == MINUS_INFINITY ? 0.0f : raised[row];
            f32 decay = exp_of(greatest[row] - shift);
            greatest[row] = raised[row];
            totals[row] *= decay;
            EACH(column, OWN_COLUMNS) sums[row * OWN_COLUMNS + column] *= decay;
            EACH(own, 4) {
                f32 weight = exp_of(scores[4 * row + own] - shift);
                totals[row] += weight;
                weights[(4 * across + own) * PITCH + 4 * down + row] = weight;
            }
        }

        for (i32 passed = 0; passed < TILE && first_key + passed < keys; passed += STEP) {
            idx key = first_key + passed + down;
            EACH(slot, OWN_COLUMNS) {
                idx column = first_column + across + 16 * slot;
                f32 element = 0.0f;
                if (key < keys && column < args.columns) {
                    element = LOAD_0(args.value, ELEMENT(3, args.value_strides, key, column));
                }
                staged[down * TILE_COLUMNS + across + 16 * slot] = element;
            }
            BARRIER();
            EACH(inner, STEP) {
                f32 left[4], right[OWN_COLUMNS];
                EACH(row, 4) left[row] = weights[(passed + inner) * PITCH + 4 * down + row];
                EACH(column, OWN_COLUMNS) right[column] = staged[inner * TILE_COLUMNS + OWN_COLUMN(column)];
                EACH(row, 4) EACH(column, OWN_COLUMNS) sums[row * OWN_COLUMNS + column] += left[row] * right[column];
            }
            BARRIER();
        }
    }

    JOIN_ACROSS(totals, SUM)
    EACH(row, 4) {
        idx query = first_query + 4 * down + row;
        f32 factor = totals[row] == 0.0f ? 0.0f : 1.0f / totals[row];
        EACH(own, OWN_COLUMNS) {
            idx column = first_column + OWN_COLUMN(own);
            if (query < args.queries && column < args.columns) {
                STORE_0(args.result, ELEMENT(0, args.result_strides, query, column), sums[row * OWN_COLUMNS + own] * factor);
            }
        }
    }
}
