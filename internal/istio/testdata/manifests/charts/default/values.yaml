_internal_defaults_do_not_set:
  revision: ""
