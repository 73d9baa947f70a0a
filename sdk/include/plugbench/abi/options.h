/* Option schemas, which plugins declare, and typed values, which they receive. */
#ifndef PLUGBENCH_ABI_OPTIONS_H
#define PLUGBENCH_ABI_OPTIONS_H

#include <plugbench/abi/base.h>

#define PB_VALUE_BOOLEAN 1  /* in `integer`, as 0 or 1 */
#define PB_VALUE_INTEGER 2  /* in `integer` */
#define PB_VALUE_REAL 3     /* in `real` */
#define PB_VALUE_TEXT 4     /* in `text` */
#define PB_VALUE_PATH 5     /* in `text`; the host has expanded it and made it absolute */
#define PB_VALUE_INTEGERS 6 /* in `integers` and `count` */
#define PB_VALUE_REALS 7    /* in `reals` and `count` */

#define PB_OPTION_REQUIRED 1u
#define PB_OPTION_HAS_MINIMUM 2u
#define PB_OPTION_HAS_MAXIMUM 4u
#define PB_OPTION_EXCLUDES_MINIMUM 8u
#define PB_OPTION_EXCLUDES_MAXIMUM 16u
/* For a path that may also be a name, such as a model's on a hub. Where it is written as a name and
 * nothing exists under it, the host passes it on as it was written. Added in 0.2. */
#define PB_OPTION_PATH_OR_NAME 32u

/* Static data. The host checks experiment files against it, so a plugin never sees a value of the
 * wrong type or outside its range. */
typedef struct PbOption {
  uint64_t size;
  const char* name;
  const char* help;
  int32_t type;   /* PB_VALUE_* */
  uint32_t flags; /* PB_OPTION_* */
  /* As a user would write it in YAML: "0.05", "[2048, 10]". With none, and none from the user, the
   * option is absent from the values. */
  const char* default_value;
  double minimum; /* of a number, or of each number in a list */
  double maximum;
  int64_t choice_count; /* for text: the only values allowed, or 0 for any */
  const char* const* choices;
} PbOption;
#define PB_OPTION_SIZE PB_SIZE_THROUGH(PbOption, choices)

/* An option's value, or an attribute of an op. */
typedef struct PbValue {
  uint64_t size;
  const char* name;
  int32_t type; /* PB_VALUE_* */
  int64_t integer;
  double real;
  const char* text;
  int64_t count;
  const int64_t* integers;
  const double* reals;
} PbValue;
#define PB_VALUE_SIZE PB_SIZE_THROUGH(PbValue, reals)

/* Find a value by its name, and not by its place. Beside a component's own options the host may put
 * keys of the experiment, whose names hold a dot; these too are only ever of the types above. */
typedef struct PbValues {
  int64_t count;
  const PbValue* const* items;
} PbValues;

#endif
