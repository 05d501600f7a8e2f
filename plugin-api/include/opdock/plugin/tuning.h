/* Declares the values of a plugin's options that `opdock tune` should try. For C and C++.
 *
 * The text is TOML. Each key is an option, and lists its values other than the default. Those under
 * [narrow] keep fewer bits than the graph asks for, and are tried only with --narrow.
 *
 *   OD_TUNING(
 *       "[options]\n"
 *       "tile = [16, 64]\n"
 *       "[narrow]\n"
 *       "precision = ['half']\n");
 *
 * Use it once, at the top level of a source file. It becomes an ELF note, which stripping keeps and
 * which is read without running the plugin. So it needs no particular ABI.
 */
#ifndef OPDOCK_PLUGIN_TUNING_H
#define OPDOCK_PLUGIN_TUNING_H

#include <stdint.h>

#define OD_NOTE_OWNER "opdock"
#define OD_NOTE_TUNING 1

#define OD_TUNING(text)                                                                   \
  __attribute__((used, section(".note.opdock.tuning"), aligned(4))) static const struct { \
    uint32_t owner_size;                                                                  \
    uint32_t toml_size;                                                                   \
    uint32_t type;                                                                        \
    char owner[8];                                                                        \
    char toml[(sizeof(text) + 3) / 4 * 4];                                                \
  } od_tuning_note = {sizeof OD_NOTE_OWNER, sizeof(text), OD_NOTE_TUNING, OD_NOTE_OWNER, text}

#endif /* OPDOCK_PLUGIN_TUNING_H */
