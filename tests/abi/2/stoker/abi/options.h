/* What a plugin lets users configure, and the checked values that it gets back. */
#ifndef STOKER_ABI_OPTIONS_H
#define STOKER_ABI_OPTIONS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t stoker_option_type;
enum {
  STOKER_OPTION_BOOLEAN = 1,
  STOKER_OPTION_INTEGER = 2,
  STOKER_OPTION_REAL = 3,     /* finite; integers are accepted and converted */
  STOKER_OPTION_TEXT = 4,     /* any string, or one of `words` */
  STOKER_OPTION_PATH = 5,     /* arrives as absolute text */
  STOKER_OPTION_DURATION = 6, /* "90s", "1h30m"; arrives as real seconds */
  STOKER_OPTION_SIZE = 7,     /* "64MiB", "2GB"; arrives as integer bytes */
  STOKER_OPTION_METRIC = 8,   /* text that names an evaluation metric, like "valid/loss" */
  STOKER_OPTION_ANY = 9,      /* any TOML value, unchecked; dates arrive as text */
  /* This is like ANY, but a "file.py:Name", as the value or under any key `target`, is absolute. */
  STOKER_OPTION_CODE = 10
};

/* A host refuses an option whose type or flag it doesn't know. */
enum {
  STOKER_OPTION_IS_REQUIRED = 1,
  STOKER_OPTION_IS_LIST = 2,   /* an array of values of the type */
  STOKER_OPTION_IS_TABLE = 4,  /* a table of values of the type, under keys of the user's choice */
  STOKER_OPTION_IS_SECRET = 8, /* never printed or stored */
  STOKER_OPTION_IS_RESUMABLE = 16 /* a resume may change it */
};

typedef struct stoker_option {
  size_t size;
  const char* name; /* not "stoker", nor a key that the core has in that table */
  const char* help;
  stoker_option_type type;
  uint32_t flags;
  /* Write this as on the command line: TOML, or bare text. If NULL, an unset option is absent. */
  const char* default_value;
  const double* minimum; /* inclusive; NULL for no bound */
  const double* maximum;
  /* This is NULL, or a NULL-terminated list. A text option accepts only these words. An option of
   * another type accepts them besides its values, like "auto". A word arrives as text. */
  const char* const* words;
} stoker_option;

typedef int32_t stoker_value_type;
enum {
  STOKER_VALUE_BOOLEAN = 1,
  STOKER_VALUE_INTEGER = 2,
  STOKER_VALUE_REAL = 3,
  STOKER_VALUE_TEXT = 4,
  STOKER_VALUE_LIST = 5,
  STOKER_VALUE_TABLE = 6
};

typedef struct stoker_value {
  size_t size;
  const char* key; /* its key in the table that holds it, else "" */
  stoker_value_type type;
  int64_t integer; /* booleans too, as 0 or 1 */
  double real;
  const char* text;
  size_t item_count; /* of a list or table, in the order written */
  const struct stoker_value* const* items;
} stoker_value;

/* Returns the value under `key`, or NULL. */
static inline const stoker_value* stoker_value_find(const stoker_value* table, const char* key) {
  for (size_t i = 0; i < table->item_count; ++i) {
    if (__builtin_strcmp(table->items[i]->key, key) == 0) {
      return table->items[i];
    }
  }
  return NULL;
}

#ifdef __cplusplus
}
#endif
#endif
