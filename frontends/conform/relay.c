/* A plugin that is nothing until `opdock conform` fills in its od_plugin; see probe.h. */

#include <opdock/plugin.h>

const od_plugin* od_plugin_query(void) {
  static od_plugin plugin;
  return &plugin;
}
